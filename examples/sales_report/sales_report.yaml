name: sales_report
version: 1.0.0
description: Make slides of a spreadsheet with the columns date, region and amount.
inputs:
  path: {type: string, description: A CSV file or workbook in the data folder}
  sheet: {type: string, optional: true}
  encoding: {type: string, optional: true}
  hints: {type: object, optional: true, description: What `skipped_because` asked for}
steps:
  - id: clean
    agent: read_table
    inputs:
      - {from: trigger.payload}
      - {key: limit, value: 0}    # It checks every row, but none need travel.
    error_handling: {next_step: explain}

  - id: analyse
    agent: table_stats
    inputs:
      - {from: trigger.payload}
      - {value: {values: [amount], group_by: [region], date: date}}
    outputs:
      - {key: totals.amount.sum, to: output.total}
      - {key: notes, to: output.notes}
      - {key: groups, to: context.regions}
      - {key: trend, to: context.months}

  - id: comment
    agent: commentator
    inputs: [{key: regions, from: context.regions.rows}]
    outputs: [{key: answer, to: output.summary}]
    error_handling: {value: {answer: The model gave no summary.}}    # The figures need no model.

  - id: make_slides
    agent: write_report
    inputs:
      - value:
          path: report.pptx
          title: Sales report
          sections:
            - {heading: "Summary, written by a model"}
            - {heading: By region, chart: {kind: bar}}
            - {heading: By month, chart: {kind: line}, show_table: false}
            - {heading: Notes on the data}
      - {key: "sections[0].text", from: output.summary}
      - {key: "sections[1].table", from: context.regions}
      - {key: "sections[2].table", from: context.months}
      - {key: "sections[3].text", from: output.notes}
    outputs: [{key: "files[0]", to: output.slides}]
    next_step: end

  - id: explain
    set: [{from: steps.clean.error.message, to: output.skipped_because}]
