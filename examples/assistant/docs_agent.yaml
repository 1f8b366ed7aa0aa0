name: docs_agent
version: 1.0.0
description: Answer a question from the documents, with its sources.
inputs: {message: string}
steps:
  - id: search
    agent: kb_search
    inputs:
      - {key: query, from: trigger.payload.message}
      - {key: top_k, value: 2}
    outputs: [{key: results, to: output.sources}]
    # With nothing to read, a model would make something up.
    next_step: {field: results, cases: {"[]": give_up}, default: answer}

  - id: answer
    agent: answerer
    inputs:
      - {key: question, from: trigger.payload.message}
      - {key: excerpts, from: output.sources}
    outputs: [{to: output}]
    next_step: end

  - id: give_up
    set: [{value: The documents say nothing about that., to: output.answer}]
