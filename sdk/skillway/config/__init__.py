"""Reading what people write in YAML: files with line numbers, strict sections and durations."""
