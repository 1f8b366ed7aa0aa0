"""`skillway demo`: a real mesh, and what was measured on it."""
