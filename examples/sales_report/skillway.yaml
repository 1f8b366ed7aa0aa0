services:
  # Choose the model here. For example, with DeepSeek:
  #   model: {run: skillway_skills.llm_chat, env: [DEEPSEEK_API_KEY], settings: {provider: deepseek}}
  model:
    run: skillway_skills.llm_chat
    settings: {provider: llama.cpp, base_url: "http://127.0.0.1:8080/v1"}

  read_table: {run: skillway_skills.read_table, settings: {root: data}}
  table_stats: {run: skillway_skills.table_stats, settings: {root: data}}
  write_report: {run: skillway_skills.write_report, settings: {root: data}}
  sales_report: {run: sales_report.yaml}

agents:
  commentator:
    description: Put sales figures into words.
    model: model
    system_prompt: You write the summary slide of a sales report. Use only the facts given.
    inputs: {regions: array}
    # The ranking is done already, so the model need not compare or add numbers.
    prompt: |
      The best region was {{ regions[0][0] }}, with sales of {{ regions[0][1] | round | int }}.
      The weakest region was {{ regions[-1][0] }}, with sales of {{ regions[-1][1] | round | int }}.

      Summarise these facts in one sentence.
    memory: false
    temperature: 0
