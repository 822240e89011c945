row:
  model: gpt2
  regime: LoRA 2–5 on pointer
  seed: 1
  task: pointer
seed: 1
