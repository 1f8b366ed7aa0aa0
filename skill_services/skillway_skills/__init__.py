"""Built-in skills, one module each. Run one with `run: skillway_skills.word_count`."""
