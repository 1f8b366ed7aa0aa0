"""The router's ports. A door only translates; it holds no policy."""
