"""Where instances might be. A source yields addresses; the fleet dials them and asks the rest."""
