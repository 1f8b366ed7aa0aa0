"""What happens to a call between a door and an instance. Every policy is here, once."""
