"""The storage behind the `memory` skill."""
