"""Loads, starts and reloads plugins."""
