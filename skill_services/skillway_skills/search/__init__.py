"""Searching a folder: code by pattern, and documents by relevance."""
