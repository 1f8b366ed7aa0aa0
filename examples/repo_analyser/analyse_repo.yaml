name: analyse_repo
version: 1.0.0
description: Fetch a README, and return a summary and the technology used.
inputs:
  url: {type: string, description: "The address of a README, as text or as a web page"}
outputs:
  summary: string
  technologies: list[str]
  source: {type: string, description: "Where the README came from, after redirects"}
  truncated: {type: boolean, description: Whether only its beginning was read}
steps:
  - id: fetch
    agent: web_fetch
    inputs: [{key: url, from: trigger.payload.url}]
    outputs:
      - {key: text, to: context.readme}
      - {key: url, to: output.source}
      - {key: truncated, to: output.truncated}

  - id: read
    agent: readme_reader
    inputs: [{key: readme, from: context.readme}]
    outputs:
      - {key: summary, to: output.summary}
      - {key: technologies, to: output.technologies}
