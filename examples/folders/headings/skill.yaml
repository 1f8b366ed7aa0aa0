name: headings
description: List the headings of a Markdown text.
version: 1.0.0
effects: read_only
timeout: 5s
command: perl headings.pl
inputs:
  text: string
  depth: {type: int, default: 2, minimum: 1, maximum: 6, description: The deepest level to list}
outputs:
  headings: list[str]
