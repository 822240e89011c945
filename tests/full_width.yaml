# Laid over the paper preset: its whole figure list, on tiny random stand-ins and few stories.
stand_ins: true
stories: {per_hop: 4}
finetune: {examples: 16, epochs: 1, warmup_steps: 0}
depth: {controls: [entailed]}
patching: {pairs: 2, candidates: 8}
perplexity: {corpus: sample}
plots: {formats: [png], dpi: 100}
