"""What the skills that reach the web share."""
