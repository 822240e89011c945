# The default preset: every stage and every kind of figure on real GPT-2, at a size for a laptop.
# A preset, or your own file, lists only the keys that it changes. config/README.md explains them all.

seed: 0
models: [gpt2] # catalogue names (config/models.yaml), Hub ids, folders or adapters; NAME@REVISION; random:NAME
stand_ins: false # true replaces each catalogue model with a tiny random one

task: # your own stories, in place of the generated ones; see docs/own-task.md
  file: null
  train_file: null
  train_share: 0.5 # of `file`, if nothing else says what to train on
  candidates: null

stories:
  hops: [2, 3, 4, 5, 6, 7, 8, 9, 10]
  long_hops: [11, 12, 13, 14, 15] # a further test for finetuned models
  per_hop: 24
  shuffle: false # the order of the sentences

finetune:
  models: first # first, all, or a list out of `models`
  regimes: [lora, full]
  train_on: [clutrr] # the paper's stories; or any of the controls below
  seeds: null # such as [0, 1, 2]; null is `seed` alone
  analyse_epochs: [] # earlier ones, to see the slope develop
  max_hops: [5] # a training set for each, from 2 hops up to it
  leave_out: [] # combinations not to train, such as [{model: gpt2-xl, regime: full}]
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
  pairs: 6 # flipped pairs to patch for each hop count and link
  candidates: 60 # pairs to look for them in
  engine: fast # or nnsight, the slow reference

depth: # the verdicts; see docs/depth.md
  controls: [matched, entailed] # also strict, and binding
  hops: [2, 3, 4, 5] # of strict, matched and binding stories
  per_hop: 21
  skipping: false # leave out each block in turn
  plausible: 0.5 # the p_family at which a layer's prediction counts as plausible
  margin: 0.01 # a slope within this share of the model's layers, for each hop, is no effect

perplexity:
  models: all
  corpus: sample # wikitext2, sample, or a text file
  window: null # the model's context
  stride: null # half the window
  stop_above: null # a model above this perplexity on the corpus's first tenth is scored on that alone

plots:
  formats: [png, pdf]
  dpi: 200
  selection: all # all: every figure shows every model; paper: each shows the paper's

compute:
  dtype: float32
  allow_pickle: false
  memory_mb: null # for activations: 512 on a CPU, 4096 on a GPU
  checkpoint_seconds: 300
  check_memory: true # refuse to download a model that this machine cannot hold

cluster: # see docs/cluster.md
  threads: 2 # for each job that loads a model
  max_hours: 24 # the longest time limit to ask for
  gpus: [] # such as [{memory_gb: 40, partition: gpu, model: a100}]
