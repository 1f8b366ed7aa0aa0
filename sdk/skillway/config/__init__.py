"""Reading what people write in YAML: files with line numbers, and strict sections."""
