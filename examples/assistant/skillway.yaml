services:
  # Choose the model here. For example, with DeepSeek:
  #   model: {run: skillway_skills.llm_chat, env: [DEEPSEEK_API_KEY], settings: {provider: deepseek}}
  model:
    run: skillway_skills.llm_chat
    settings: {provider: llama.cpp, base_url: "http://127.0.0.1:8080/v1"}

  kb_search: {run: skillway_skills.kb_search, settings: {root: sample}}
  code_search: {run: skillway_skills.code_search, settings: {root: sample}}
  docs_agent: {run: docs_agent.yaml}
  code_agent: {run: code_agent.yaml}
  assistant:
    run: skillway_agents.dispatcher
    settings:
      rules: [{agent: code_agent, keywords: [function, class, method, constant, code]}]
      default: docs_agent

agents:
  name_finder:
    description: Find the identifier that a question about code mentions.
    model: model
    system_prompt: Copy the name of the function, class or constant from the question.
    inputs: {question: string}
    prompt: "{{ question }}"
    outputs:
      name: {type: string, pattern: "^[A-Za-z_][A-Za-z0-9_]*$"}
    memory: false
    temperature: 0

  answerer:
    description: Answer a question from excerpts.
    model: model
    system_prompt: Answer in one or two sentences, using only the excerpts.
    inputs: {question: string, excerpts: "list[object]"}
    prompt: |
      {% for excerpt in excerpts %}
      From {{ excerpt.path }}:
      {{ excerpt.text }}

      {% endfor %}
      Question: {{ question }}
    memory: false
    temperature: 0
