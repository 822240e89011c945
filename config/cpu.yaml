# The paper's settings, for the models that a CPU can manage. Hours.
preset: cpu
models: [gpt2, pythia-160m-deduped, pythia-410m-deduped]
stories: {per_hop: 100}
finetune: {models: [gpt2, pythia-160m-deduped], max_hops: [5, 10], examples: 1000, epochs: 20}
patching: {models: [gpt2], hops: [3, 5, 7], pairs: 30, candidates: 300}
depth: {controls: [strict, matched, entailed, binding], hops: [2, 3, 4, 5, 6, 7, 8, 9, 10], per_hop: 42}
perplexity: {corpus: wikitext2}
