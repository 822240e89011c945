row:
  model: scratch-10x64
  regime: full 2–10 on pointer
  seed: 1
  task: pointer
seed: 1
