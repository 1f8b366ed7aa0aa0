"""Skills that are a folder: a `skill.yaml`, with a `main.py` or a command in any language."""
