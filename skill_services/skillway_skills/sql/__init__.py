"""The databases that `sql_query` reads, each made read-only in its own way."""
