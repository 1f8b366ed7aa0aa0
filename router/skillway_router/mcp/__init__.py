"""MCP servers, whose tools join the catalog as skills."""
