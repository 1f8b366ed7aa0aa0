plugins:
  # Once the package is installed (pip install .), its entry point finds it without `path`.
  my_plugin: {path: my_plugin.py, settings: {max_bytes: 1000}}
services:
  word_count: {run: skillway_skills.word_count}
