"""The doors that speak JSON: HTTP and MCP. They work inside a router, or in front of one."""
