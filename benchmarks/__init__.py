"""Times Skillway beside what its users would otherwise run. See `docs/performance.md`."""
