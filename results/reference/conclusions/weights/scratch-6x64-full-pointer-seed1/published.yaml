row:
  model: scratch-6x64
  regime: full 2–5 on pointer
  seed: 1
  task: pointer
seed: 1
