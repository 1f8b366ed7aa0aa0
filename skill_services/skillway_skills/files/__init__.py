"""What the skills that touch files share: confinement, safe reading, and snapshots."""
