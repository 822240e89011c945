# The whole paper: 29 models and 32 finetunes. It needs a GPU cluster; see docs/cluster.md.
preset: paper
models: [
    gpt2, gpt2-medium, gpt2-large, gpt2-xl, pythia-160m-deduped, pythia-410m-deduped,
    pythia-1.4b-deduped, pythia-2.8b-deduped, phi-1, phi-1.5, phi-2, phi-4, phi-4-reasoning,
    qwen2-0.5b, qwen2-1.5b, qwen2-math-1.5b, qwen2-7b, qwen2-math-7b, qwen2.5-0.5b, qwen2.5-1.5b,
    qwen2.5-math-1.5b, deepseek-r1-distill-qwen-1.5b, qwen2.5-3b, qwen2.5-7b, qwen2.5-math-7b,
    deepseek-r1-distill-qwen-7b, llama-3.2-1b, llama-3.2-3b, llama-3.1-8b,
  ]
stories: {per_hop: 100}
finetune:
  models: &finetuned [
      gpt2, gpt2-medium, gpt2-large, gpt2-xl, pythia-160m-deduped, pythia-410m-deduped,
      pythia-1.4b-deduped, pythia-2.8b-deduped,
    ]
  max_hops: [5, 10]
  examples: 1000
  epochs: 20
patching:
  models: [
      phi-2, phi-4, phi-4-reasoning, qwen2.5-1.5b, qwen2.5-7b, qwen2.5-math-7b, gpt2, gpt2-medium, gpt2-large,
      gpt2-xl, pythia-160m-deduped, pythia-410m-deduped, pythia-1.4b-deduped, pythia-2.8b-deduped,
    ]
  hops: [3, 5, 7]
  pairs: 30
  candidates: 300
depth: {controls: [strict, matched, entailed, binding], hops: [2, 3, 4, 5, 6, 7, 8, 9, 10], per_hop: 105}
perplexity: {models: *finetuned, corpus: wikitext2}
plots: {selection: paper}
