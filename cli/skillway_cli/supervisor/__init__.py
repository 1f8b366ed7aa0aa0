"""Runs the processes of `skillway dev`."""
