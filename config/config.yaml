# The default preset. A preset, or your own file, lists only the keys that it changes; config/README.md explains them.
# `make format` writes this file from src/hopdepth/settings/keys.py, so editing it changes no default.
seed: 0
models: [gpt2]
stand_ins: false
task:
  file: null
  train_file: null
  train_share: 0.5
  candidates: null
  columns: {}
  levels: null
  covariates: []
  chat: false
  prefix: ''
  answer_space: null
  whole_answers: false
stories:
  hops: [2, 3, 4, 5, 6, 7, 8, 9, 10]
  long_hops: [11, 12, 13, 14, 15]
  per_hop: 24
  shuffle: false
finetune:
  models: first
  regimes: [lora, full]
  train_on: [clutrr]
  seeds: null
  analyse_epochs: []
  max_hops: [5]
  leave_out: []
  examples: 720
  epochs: 2
  learning_rate: 0.0002
  batch_size: 8
  warmup_steps: 50
  max_length: 512
  lora_rank: 16
  lora_alpha: 32
  lora_dropout: 0.05
patching:
  models: all
  kinds: [siblings, mixed]
  hops: [3, 5]
  pairs: 6
  candidates: 60
  engine: fast
depth:
  controls: [entailed]
  hops: [2, 3, 4, 5]
  per_hop: 21
  skipping: false
  plausible: 0.5
  margin: 0.01
pointer:
  hops: [2, 3, 4, 5]
  per_hop: 200
scratch:
  train: null
  seeds: [0]
  layers: 6
  width: 64
  steps: 3000
  contexts: 32
  learning_rate: 0.002
perplexity: {models: all, corpus: sample, window: null, stride: null, stop_above: null}
plots:
  formats: [png, pdf]
  dpi: 200
  selection: all
compute: {dtype: float32, allow_pickle: false, memory_mb: null, checkpoint_seconds: 300,
  check_memory: true}
cluster:
  threads: 2
  max_hours: 24.0
  gpus: []
