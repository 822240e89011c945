# The pointer experiment of docs/results.md. Its sizes were chosen by training accuracy alone.
seed: 1
models: [gpt2]
finetune:
  regimes: [lora]
  train_on: [pointer]
  seeds: [1, 2, 3]
  max_hops: [5]
  examples: 5400
  epochs: 1
  batch_size: 6
  learning_rate: 0.0006
  warmup_steps: 20
scratch: {train: true, seeds: [1, 2, 3], layers: 6, width: 64, steps: 3000, contexts: 32, learning_rate: 0.002}
pointer: {hops: [2, 3, 4, 5], per_hop: 120}
depth: {controls: []}
