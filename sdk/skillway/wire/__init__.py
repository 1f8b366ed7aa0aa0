"""How calls and errors cross the network. Shared by clients, services and the router."""
