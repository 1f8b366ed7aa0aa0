"""The console: a page for operators, and the router's own gRPC methods as JSON for it to call."""
