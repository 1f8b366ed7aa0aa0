plugins:
  audit: {path: audit.py, settings: {file: audit.jsonl}}
  cache: {path: cache.py, settings: {services: [word_count], ttl: 5m}}
services:
  word_count: {run: skillway_skills.word_count}
