"""Contracts as protobuf services: declared by one, or derived from JSON Schemas."""
