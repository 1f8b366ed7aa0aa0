name: diagnose
version: 1.0.0
description: Explain a machine's latest alarm, and say what to do.
inputs: {machine: string}
steps:
  - id: find_alarm
    agent: sql_query
    inputs:
      - key: sql
        value: select code, raised from alarms where machine = $1 order by raised desc limit 1
      - {key: "params[0]", from: trigger.payload.machine}
    outputs: [{key: "rows[0]", to: output.alarm}]
    next_step: {field: rows, cases: {"[]": no_alarm}, default: look_up_code}

  - id: look_up_code
    agent: read_table
    inputs:
      - {value: {path: fault_codes.csv, records: true}}
      - {key: where.code, from: output.alarm.code}
    outputs: [{key: "rows[0]", to: output.fault}]
    next_step: {field: rows, cases: {"[]": not_covered}, default: search_manual}

  - id: search_manual
    agent: kb_search
    inputs:
      - {key: query, from: output.fault.meaning}
      - {key: top_k, value: 1}
    outputs:
      - {key: "results[0].text", to: context.manual}
      - {key: "results[0].path", to: output.source.path}
      - {key: "results[0].page", to: output.source.page}
    next_step: {field: results, cases: {"[]": not_covered}, default: advise}

  - id: advise
    agent: adviser
    timeout: 1m
    inputs:
      - {key: fault, from: output.fault.meaning}
      - {key: manual, from: context.manual}
    outputs: [{key: answer, to: output.advice}]
    error_handling: {next_step: quote_manual}
    next_step: end

  - id: quote_manual    # The fallback, for when the model is down.
    set:
      - {from: context.manual, to: output.advice}
      - {from: steps.advise.error.message, to: output.quoted_because}
    next_step: end

  - id: no_alarm
    set: [{value: No alarm is on record for a machine of that name., to: output.advice}]
    next_step: end

  - id: not_covered
    set: [{value: The sheet of codes or the manual leaves this fault out., to: output.advice}]
