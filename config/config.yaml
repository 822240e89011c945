# yaml-language-server: $schema=config.schema.json
# Edit this file to change what `snakemake` and `make figures` run. README.md, beside it, explains every key.
# A preset, `--configfile` and `--config` are laid over it.

preset: default # only a name, for the report
seed: 0
models: [gpt2] # catalogue names, Hub ids, folders or adapters
stand_ins: false # tiny random models in their place
additions: true # false runs the paper alone

task: # your own stories, in place of the generated ones
  file: null
  train_file: null
  train_share: 0.5
  candidates: null
  columns: {}
  levels: null
  covariates: []
  chat: false
  prefix: ""
  answer_space: null
  whole_answers: true

stories: # the family stories
  hops: [2, 3, 4, 5, 6, 7, 8, 9, 10]
  long_hops: [11, 12, 13, 14, 15]
  per_hop: 5 # the paper has 100
  shuffle: false

finetune:
  models: first # [] turns it off
  regimes: [lora, full]
  train_on: [clutrr]
  seeds: null
  analyse_epochs: []
  max_hops: [5]
  leave_out: []
  examples: 360 # the paper has 1000
  epochs: 2 # and 20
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
  pairs: null # 2, or 4 of your own; the paper has 30
  candidates: 60
  routes: 10
  engine: fast

depth:
  models: all
  on_family: true
  controls: [] # such as entailed or agreement
  hops: [2, 3, 4, 5]
  per_hop: 21
  skipping: false
  probe: false
  plausible: 0.5
  margin: null

pointer: # the task that only following the chain solves
  hops: [2, 3, 4, 5]
  per_hop: 100

scratch: # a small model that learns it
  train: null
  seeds: [0]
  layers: 6
  width: 64
  steps: 3000
  contexts: 32
  learning_rate: 0.002

survey: # pretrained models on several tasks, in place of the paper's study
  tasks: []
  per_level: 60

perplexity:
  models: all
  corpus: sample # the paper has wikitext2
  window: null
  stride: null
  stop_above: null

plots:
  formats: [png, pdf]
  dpi: 200
  selection: all

compute:
  dtype: float32
  allow_pickle: false
  memory_mb: null
  checkpoint_seconds: 300
  check_memory: true

cluster:
  threads: 2
  max_hours: 24
  gpus: []

conda: # under --sdm conda
  torch: null
  index_url: null
