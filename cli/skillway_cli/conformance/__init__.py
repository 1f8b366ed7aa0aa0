"""Tests a running service against the wire contract, for `skillway validate --service`."""
