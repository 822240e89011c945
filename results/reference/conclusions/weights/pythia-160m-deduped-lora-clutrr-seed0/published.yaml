row:
  model: pythia-160m-deduped
  regime: LoRA 2–10
  seed: 0
  task: paper
seed: 0
