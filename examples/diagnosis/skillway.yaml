services:
  # Choose the model here. For example, with DeepSeek:
  #   model: {run: skillway_skills.llm_chat, env: [DEEPSEEK_API_KEY], settings: {provider: deepseek}}
  model:
    run: skillway_skills.llm_chat
    settings: {provider: llama.cpp, base_url: "http://127.0.0.1:8080/v1"}

  sql_query: {run: skillway_skills.sql_query, settings: {file: data/plant.db}}
  read_table: {run: skillway_skills.read_table, settings: {root: data}}
  kb_search: {run: skillway_skills.kb_search, settings: {root: data}}
  diagnose: {run: [diagnose_v1.yaml, diagnose_v2.yaml]}

routes:
  diagnose:
    # Short enough to watch. Real traffic deserves the defaults.
    rollout: {steps: [50, 100], min_calls: 3, min_time: 1s, warm_up_calls: 0}

agents:
  adviser:
    description: Tell a technician what to do about a fault.
    model: model
    system_prompt: You advise a technician. Answer in two sentences, using only the manual.
    inputs: {fault: string, manual: string}
    prompt: |
      The manual says:
      {{ manual }}

      The pump reports: {{ fault }}. What should I do?
    memory: false
    temperature: 0
