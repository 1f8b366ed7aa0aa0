name: code_agent
version: 1.0.0
description: Answer a question about a function, class or constant, with its sources.
inputs: {message: string}
steps:
  - id: find_name
    agent: name_finder
    inputs: [{key: question, from: trigger.payload.message}]
    outputs: [{key: name, to: context.name}]

  - id: search
    agent: code_search
    inputs:
      - {key: query, from: context.name}
      - {key: glob, value: "*.py"}
      - {key: max_matches, value: 3}
      - {key: lines_after, value: 5}
    outputs: [{key: matches, to: output.sources}]
    next_step: {field: matches, cases: {"[]": give_up}, default: answer}

  - id: answer
    agent: answerer
    inputs:
      - {key: question, from: trigger.payload.message}
      - {key: excerpts, from: output.sources}
    outputs: [{to: output}]
    next_step: end

  - id: give_up
    set: [{value: I found no such name in the code. Give it as it is spelled there., to: output.answer}]
