"""Bounds on the time, memory and output of work whose cost a stranger's input decides."""
