"""What happens in the mesh, for whoever is listening. No listener can slow a call."""
