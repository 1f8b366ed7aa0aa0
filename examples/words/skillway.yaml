# Run with `skillway dev examples/words`.
services:
  word_count: {run: services.py}    # Both of its versions.
  rough_count: {run: services.py}
  total: {run: services.py, replicas: 2}

routes:
  word_count:
    weights: {"1.0.0": 90, "2.0.0": 10}
    fallback: [rough_count]
    timeout: 5s
