# The reference preset's cells, with the paper's Table 2, which lacks Phi. `text: collapsed` is its ">1000".
# `explanation` goes into our table's note if a cell of ours is outside its range.
- {model: gpt2, regime: pretrained, answer: 34.1, text: 24.4}
- {model: gpt2, regime: lora, max_hops: 5, answer: 1.4, text: 25.5}
- {model: gpt2, regime: lora, max_hops: 10, answer: 1.2, text: 24.9}
- {model: gpt2, regime: full, max_hops: 5, answer: 2.4, text: collapsed}
- {model: gpt2, regime: full, max_hops: 10, answer: 1.1, text: collapsed}
- {model: gpt2-medium, regime: pretrained, answer: 25.5, text: 18.0}
- {model: gpt2-large, regime: pretrained, answer: 20.4, text: 15.6}
- {model: pythia-160m-deduped, regime: pretrained, answer: 32.1, text: 23.5}
- model: pythia-160m-deduped
  regime: lora
  max_hops: 10
  answer: 1.6
  text: collapsed
  explanation: >-
    We found no mistake and claim no cause. The adapter's settings and target modules are the paper's, and our scoring
    gives the paper's figure before finetuning. Loaded with PEFT alone, the adapter gives our answer losses on 36 stories
    (to 0.0002) and a perplexity of 91 on the corpus's first 1,024 tokens. We train in fp32 with one seed; the paper does
    not state its precision.
- {model: pythia-160m-deduped, regime: full, max_hops: 10, answer: 1.4, text: collapsed}
- {model: pythia-410m-deduped, regime: pretrained, answer: 16.3, text: 14.6}
- {model: phi-1.5, regime: pretrained}
