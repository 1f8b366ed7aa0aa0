"""`skillway.yaml`, and the layers that can override it."""
