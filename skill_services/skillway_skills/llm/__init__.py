"""A client of the chat completions API, in each provider's dialect."""
