"""Runs one decorated function as a gRPC service."""
