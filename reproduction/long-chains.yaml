# The small model of docs/results.md that learns chains of up to 10 hops.
seed: 1
models: [gpt2]
finetune: {models: []}
scratch: {train: true, seeds: [1], layers: 10, width: 64, steps: 4000, contexts: 32, learning_rate: 0.002}
pointer: {hops: [2, 3, 4, 5, 6, 7, 8, 9, 10], per_hop: 100}
depth: {controls: []}
