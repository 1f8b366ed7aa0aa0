services:
  word_count: {run: services.py}
  total: {run: services.py}

routes:
  word_count: {timeout: 5s}
