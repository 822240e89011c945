preset: reference
seed: 0
models: [gpt2, gpt2-medium, gpt2-large, pythia-160m-deduped, pythia-410m-deduped,
  phi-1.5]
stand_ins: false
additions: true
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
  whole_answers: true
stories:
  hops: [2, 3, 4, 5, 6, 7, 8, 9, 10]
  long_hops: [11, 12, 13, 14, 15]
  per_hop: 100
  shuffle: false
finetune:
  models: [gpt2, pythia-160m-deduped]
  regimes: [lora, full]
  train_on: [clutrr]
  seeds: null
  analyse_epochs: []
  max_hops: [5, 10]
  leave_out:
  - {model: pythia-160m-deduped, max_hops: 5}
  examples: 1000
  epochs: 20
  learning_rate: 0.0002
  batch_size: 8
  warmup_steps: 50
  max_length: 512
  lora_rank: 16
  lora_alpha: 32
  lora_dropout: 0.05
patching:
  models: [gpt2, gpt2-large]
  kinds: [siblings]
  hops: [3, 5, 7]
  pairs: 30
  candidates: 300
  routes: 10
  engine: fast
depth:
  models: [gpt2, pythia-160m-deduped]
  on_family: false
  controls: [strict, matched, entailed, binding]
  hops: [2, 3, 4, 5, 6, 7, 8, 9, 10]
  per_hop: 42
  skipping: false
  probe: false
  plausible: 0.5
  margin: null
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
survey:
  tasks: []
  per_level: 60
perplexity: {models: all, corpus: wiki.test.raw, window: null, stride: null, stop_above: 2000.0}
plots:
  formats: [png]
  dpi: 120
  selection: all
compute: {dtype: float32}
