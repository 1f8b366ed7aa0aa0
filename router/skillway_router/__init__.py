"""The router. A call goes one way through it: doors, admission, routing, an instance."""
