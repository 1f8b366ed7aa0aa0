"""What routers keep and share: SQLite for one, PostgreSQL for several, through the same code."""
