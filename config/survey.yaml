# Pretrained models on the graded tasks of docs/tasks.md.
preset: survey
models: [gpt2, gpt2-medium, gpt2-large, pythia-160m-deduped, HuggingFaceTB/SmolLM2-135M-Instruct]
survey:
  tasks: [lists, assignments, facts, left, brackets, agreement, recall]
