services:
  # Choose the model here. For example, with DeepSeek:
  #   model: {run: skillway_skills.llm_chat, env: [DEEPSEEK_API_KEY], settings: {provider: deepseek}}
  model:
    run: skillway_skills.llm_chat
    settings: {provider: llama.cpp, base_url: "http://127.0.0.1:8080/v1"}

  web_fetch:
    run: skillway_skills.web_fetch
    settings: {max_size: 6KB}    # To fit a window of 4,096 tokens. Raise it for a larger model.
  analyse_repo: {run: analyse_repo.yaml}

agents:
  readme_reader:
    description: Say what a project does and what it is built with.
    model: model
    system_prompt: You describe software projects from their READMEs.
    inputs: {readme: string}
    prompt: |
      {{ readme }}

      As "summary", say in one full sentence what this project does. As "technologies", list the
      languages, frameworks and databases that it names, once each.
    # A reply that does not fit goes back to the model to be corrected, and never to the caller.
    outputs:
      summary: {type: string, minLength: 20}
      technologies: {type: array, items: string, maxItems: 10, uniqueItems: true}
    memory: false
    temperature: 0
