# Pretrained models on the graded tasks of docs/tasks.md. `per_level` is the stories for each difficulty: most where a
# pilot found a small or noisy slope, and fewest where the model is slow or does not solve the task.
preset: survey
seed: 1
models: [distilbert/distilgpt2, gpt2, gpt2-medium, gpt2-large, pythia-160m-deduped]
survey:
  tasks:
    - {task: agreement, per_level: 100, models: [distilbert/distilgpt2, gpt2]}
    - {task: agreement, per_level: 70, models: [gpt2-medium]}
    - {task: agreement, per_level: 35, models: [gpt2-large]}
    - {task: agreement, per_level: 400, models: [pythia-160m-deduped]}
    - {task: recall, per_level: 150, models: [distilbert/distilgpt2]}
    - {task: recall, per_level: 200, models: [gpt2]}
    - {task: recall, per_level: 120, models: [gpt2-medium]}
    - {task: recall, per_level: 300, models: [pythia-160m-deduped]}
    - {task: lists, per_level: 600, models: [distilbert/distilgpt2]}
    - {task: lists, per_level: 300, models: [gpt2]}
    - {task: lists, per_level: 200, models: [pythia-160m-deduped]}
    - {task: facts, per_level: 120, models: &small [distilbert/distilgpt2, gpt2, pythia-160m-deduped]}
    - {task: brackets, per_level: 50, models: [distilbert/distilgpt2, gpt2]}
    - {task: brackets, per_level: 500, models: [pythia-160m-deduped]}
    - {task: left, per_level: 50, models: [distilbert/distilgpt2]}
    - {task: left, per_level: 150, models: [gpt2]}
    - {task: left, per_level: 250, models: [pythia-160m-deduped]}
    - {task: assignments, per_level: 50, models: *small}
plots: {formats: [png], dpi: 130}
