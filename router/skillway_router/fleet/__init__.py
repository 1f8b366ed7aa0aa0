"""What is running: the instances that the router has reached, by service and version."""
