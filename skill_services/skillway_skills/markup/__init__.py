"""Markdown and JSON, as people and models write them."""
