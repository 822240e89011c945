row:
  model: gpt2
  regime: LoRA 2–10
  seed: 0
  task: paper
seed: 0
