"""Makes the keys, certificates and tokens of a mesh. All of it works offline."""
