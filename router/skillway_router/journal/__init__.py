"""Records runs, and so lets them be inspected, resumed and replayed."""
