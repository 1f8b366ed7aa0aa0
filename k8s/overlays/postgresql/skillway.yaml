# Running routers apply a change to this once the kubelet has passed it on.
routes:
  word_count: {timeout: 5s}
