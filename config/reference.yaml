# The run behind results/reference/: the paper's settings, on six of its finetunes. See docs/results.md.
preset: reference
models: [gpt2, gpt2-medium, gpt2-large, pythia-160m-deduped, pythia-410m-deduped, phi-1.5]
stories: {per_hop: 100}
finetune:
  models: [gpt2, pythia-160m-deduped]
  max_hops: [5, 10]
  leave_out: [{model: pythia-160m-deduped, max_hops: 5}]
  examples: 1000
  epochs: 20
patching: {models: [gpt2, gpt2-large], kinds: [siblings], hops: [3, 5, 7], pairs: 30, candidates: 300}
depth:
  models: [gpt2, pythia-160m-deduped]
  on_family: false # the published conclusions come from reproduction/family.yaml
  controls: [strict, matched, entailed, binding]
  hops: [2, 3, 4, 5, 6, 7, 8, 9, 10]
  per_hop: 42
perplexity: {corpus: wikitext2, stop_above: 2000}
plots: {formats: [png], dpi: 120}
