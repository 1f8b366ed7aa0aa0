"""The `skillway` command."""
