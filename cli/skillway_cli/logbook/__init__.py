"""The log that `skillway dev` keeps, and `skillway logs` reads."""
