"scratch-10x64, full 2\u201310 on pointer, seed 1":
  commit: fbb6bc255a3302088899792747621601d4a3fc1f
  uncommitted_changes: false
  models: {scratch-10x64: 89d863628d6d182a}
  packages: {hopdepth: 0.1.0, torch: 2.13.0+cpu, transformers: 5.27.1, peft: 0.22.0,
    trl: 1.20.0, nnsight: 0.8.1, numpy: 2.4.6, pandas: 3.1.2}
  results: [results/finetunes/scratch-10x64@untrained-seed1+full+pointer-twins-letters-train2to10+seed1+epoch1,
    results/cutoff/scratch-10x64@untrained-seed1+full+pointer-twins-letters-train2to10+seed1+epoch1/pointer-control-letters-test.parquet,
    results/cutoff/scratch-10x64@untrained-seed1+full+pointer-twins-letters-train2to10+seed1+epoch1/pointer-length-letters-test.parquet,
    results/cutoff/scratch-10x64@untrained-seed1+full+pointer-twins-letters-train2to10+seed1+epoch1/pointer-twins-letters-test.parquet,
    results/lens/scratch-10x64@untrained-seed1+full+pointer-twins-letters-train2to10+seed1+epoch1/pointer-control-letters-test.parquet,
    results/lens/scratch-10x64@untrained-seed1+full+pointer-twins-letters-train2to10+seed1+epoch1/pointer-length-letters-test.parquet,
    results/lens/scratch-10x64@untrained-seed1+full+pointer-twins-letters-train2to10+seed1+epoch1/pointer-twins-letters-test.parquet,
    results/probe/scratch-10x64@untrained-seed1+full+pointer-twins-letters-train2to10+seed1+epoch1/pointer-control-letters-test.parquet,
    results/probe/scratch-10x64@untrained-seed1+full+pointer-twins-letters-train2to10+seed1+epoch1/pointer-length-letters-test.parquet,
    results/probe/scratch-10x64@untrained-seed1+full+pointer-twins-letters-train2to10+seed1+epoch1/pointer-twins-letters-test.parquet,
    results/reading/scratch-10x64@untrained-seed1+full+pointer-twins-letters-train2to10+seed1+epoch1/pointer-control-letters-test.parquet,
    results/reading/scratch-10x64@untrained-seed1+full+pointer-twins-letters-train2to10+seed1+epoch1/pointer-length-letters-test.parquet,
    results/reading/scratch-10x64@untrained-seed1+full+pointer-twins-letters-train2to10+seed1+epoch1/pointer-twins-letters-test.parquet,
    results/steps/scratch-10x64@untrained-seed1+full+pointer-twins-letters-train2to10+seed1+epoch1/pointer-control-letters-test.parquet,
    results/steps/scratch-10x64@untrained-seed1+full+pointer-twins-letters-train2to10+seed1+epoch1/pointer-length-letters-test.parquet,
    results/steps/scratch-10x64@untrained-seed1+full+pointer-twins-letters-train2to10+seed1+epoch1/pointer-twins-letters-test.parquet,
    results/windows/scratch-10x64@untrained-seed1+full+pointer-twins-letters-train2to10+seed1+epoch1/pointer-control-letters-test.parquet,
    results/windows/scratch-10x64@untrained-seed1+full+pointer-twins-letters-train2to10+seed1+epoch1/pointer-length-letters-test.parquet,
    results/windows/scratch-10x64@untrained-seed1+full+pointer-twins-letters-train2to10+seed1+epoch1/pointer-twins-letters-test.parquet]
  config:
    seed: 1
    models: [gpt2]
    finetune:
      models: []
    scratch:
      train: true
      seeds: [1]
      layers: 10
      width: 64
      steps: 4000
      contexts: 32
      learning_rate: 0.002
    pointer:
      hops: [2, 3, 4, 5, 6, 7, 8, 9, 10]
      per_hop: 100
    depth:
      controls: []
"scratch-6x64, full 2\u20135 on pointer, seed 1":
  commit: fbb6bc255a3302088899792747621601d4a3fc1f
  uncommitted_changes: false
  models: {scratch-6x64: 83738cf25be4ca8f}
  packages: {hopdepth: 0.1.0, torch: 2.13.0+cpu, transformers: 5.27.1, peft: 0.22.0,
    trl: 1.20.0, nnsight: 0.8.1, numpy: 2.4.6, pandas: 3.1.2}
  results: [results/finetunes/scratch-6x64@untrained-seed1+full+pointer-twins-letters-train2to5+seed1+epoch1,
    results/cutoff/scratch-6x64@untrained-seed1+full+pointer-twins-letters-train2to5+seed1+epoch1/pointer-control-letters-test.parquet,
    results/cutoff/scratch-6x64@untrained-seed1+full+pointer-twins-letters-train2to5+seed1+epoch1/pointer-length-letters-test.parquet,
    results/cutoff/scratch-6x64@untrained-seed1+full+pointer-twins-letters-train2to5+seed1+epoch1/pointer-twins-letters-test.parquet,
    results/lens/scratch-6x64@untrained-seed1+full+pointer-twins-letters-train2to5+seed1+epoch1/pointer-control-letters-test.parquet,
    results/lens/scratch-6x64@untrained-seed1+full+pointer-twins-letters-train2to5+seed1+epoch1/pointer-length-letters-test.parquet,
    results/lens/scratch-6x64@untrained-seed1+full+pointer-twins-letters-train2to5+seed1+epoch1/pointer-twins-letters-test.parquet,
    results/probe/scratch-6x64@untrained-seed1+full+pointer-twins-letters-train2to5+seed1+epoch1/pointer-control-letters-test.parquet,
    results/probe/scratch-6x64@untrained-seed1+full+pointer-twins-letters-train2to5+seed1+epoch1/pointer-length-letters-test.parquet,
    results/probe/scratch-6x64@untrained-seed1+full+pointer-twins-letters-train2to5+seed1+epoch1/pointer-twins-letters-test.parquet,
    results/reading/scratch-6x64@untrained-seed1+full+pointer-twins-letters-train2to5+seed1+epoch1/pointer-control-letters-test.parquet,
    results/reading/scratch-6x64@untrained-seed1+full+pointer-twins-letters-train2to5+seed1+epoch1/pointer-length-letters-test.parquet,
    results/reading/scratch-6x64@untrained-seed1+full+pointer-twins-letters-train2to5+seed1+epoch1/pointer-twins-letters-test.parquet,
    results/steps/scratch-6x64@untrained-seed1+full+pointer-twins-letters-train2to5+seed1+epoch1/pointer-control-letters-test.parquet,
    results/steps/scratch-6x64@untrained-seed1+full+pointer-twins-letters-train2to5+seed1+epoch1/pointer-length-letters-test.parquet,
    results/steps/scratch-6x64@untrained-seed1+full+pointer-twins-letters-train2to5+seed1+epoch1/pointer-twins-letters-test.parquet,
    results/windows/scratch-6x64@untrained-seed1+full+pointer-twins-letters-train2to5+seed1+epoch1/pointer-control-letters-test.parquet,
    results/windows/scratch-6x64@untrained-seed1+full+pointer-twins-letters-train2to5+seed1+epoch1/pointer-length-letters-test.parquet,
    results/windows/scratch-6x64@untrained-seed1+full+pointer-twins-letters-train2to5+seed1+epoch1/pointer-twins-letters-test.parquet]
  config: &id001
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
    scratch:
      train: true
      seeds: [1, 2, 3]
      layers: 6
      width: 64
      steps: 3000
      contexts: 32
      learning_rate: 0.002
    pointer:
      hops: [2, 3, 4, 5]
      per_hop: 120
    depth:
      controls: []
"scratch-6x64, full 2\u20135 on pointer, seed 2":
  commit: fbb6bc255a3302088899792747621601d4a3fc1f
  uncommitted_changes: false
  models: {scratch-6x64: d5341c9ee636220f}
  packages: {hopdepth: 0.1.0, torch: 2.13.0+cpu, transformers: 5.27.1, peft: 0.22.0,
    trl: 1.20.0, nnsight: 0.8.1, numpy: 2.4.6, pandas: 3.1.2}
  results: [results/finetunes/scratch-6x64@untrained-seed2+full+pointer-twins-letters-train2to5+seed2+epoch1,
    results/cutoff/scratch-6x64@untrained-seed2+full+pointer-twins-letters-train2to5+seed2+epoch1/pointer-control-letters-test.parquet,
    results/cutoff/scratch-6x64@untrained-seed2+full+pointer-twins-letters-train2to5+seed2+epoch1/pointer-length-letters-test.parquet,
    results/cutoff/scratch-6x64@untrained-seed2+full+pointer-twins-letters-train2to5+seed2+epoch1/pointer-twins-letters-test.parquet,
    results/lens/scratch-6x64@untrained-seed2+full+pointer-twins-letters-train2to5+seed2+epoch1/pointer-control-letters-test.parquet,
    results/lens/scratch-6x64@untrained-seed2+full+pointer-twins-letters-train2to5+seed2+epoch1/pointer-length-letters-test.parquet,
    results/lens/scratch-6x64@untrained-seed2+full+pointer-twins-letters-train2to5+seed2+epoch1/pointer-twins-letters-test.parquet,
    results/probe/scratch-6x64@untrained-seed2+full+pointer-twins-letters-train2to5+seed2+epoch1/pointer-control-letters-test.parquet,
    results/probe/scratch-6x64@untrained-seed2+full+pointer-twins-letters-train2to5+seed2+epoch1/pointer-length-letters-test.parquet,
    results/probe/scratch-6x64@untrained-seed2+full+pointer-twins-letters-train2to5+seed2+epoch1/pointer-twins-letters-test.parquet,
    results/reading/scratch-6x64@untrained-seed2+full+pointer-twins-letters-train2to5+seed2+epoch1/pointer-control-letters-test.parquet,
    results/reading/scratch-6x64@untrained-seed2+full+pointer-twins-letters-train2to5+seed2+epoch1/pointer-length-letters-test.parquet,
    results/reading/scratch-6x64@untrained-seed2+full+pointer-twins-letters-train2to5+seed2+epoch1/pointer-twins-letters-test.parquet,
    results/steps/scratch-6x64@untrained-seed2+full+pointer-twins-letters-train2to5+seed2+epoch1/pointer-control-letters-test.parquet,
    results/steps/scratch-6x64@untrained-seed2+full+pointer-twins-letters-train2to5+seed2+epoch1/pointer-length-letters-test.parquet,
    results/steps/scratch-6x64@untrained-seed2+full+pointer-twins-letters-train2to5+seed2+epoch1/pointer-twins-letters-test.parquet,
    results/windows/scratch-6x64@untrained-seed2+full+pointer-twins-letters-train2to5+seed2+epoch1/pointer-control-letters-test.parquet,
    results/windows/scratch-6x64@untrained-seed2+full+pointer-twins-letters-train2to5+seed2+epoch1/pointer-length-letters-test.parquet,
    results/windows/scratch-6x64@untrained-seed2+full+pointer-twins-letters-train2to5+seed2+epoch1/pointer-twins-letters-test.parquet]
  config: *id001
"scratch-6x64, full 2\u20135 on pointer, seed 3":
  commit: fbb6bc255a3302088899792747621601d4a3fc1f
  uncommitted_changes: false
  models: {scratch-6x64: 6c1fe42601d40ded}
  packages: {hopdepth: 0.1.0, torch: 2.13.0+cpu, transformers: 5.27.1, peft: 0.22.0,
    trl: 1.20.0, nnsight: 0.8.1, numpy: 2.4.6, pandas: 3.1.2}
  results: [results/finetunes/scratch-6x64@untrained-seed3+full+pointer-twins-letters-train2to5+seed3+epoch1,
    results/cutoff/scratch-6x64@untrained-seed3+full+pointer-twins-letters-train2to5+seed3+epoch1/pointer-control-letters-test.parquet,
    results/cutoff/scratch-6x64@untrained-seed3+full+pointer-twins-letters-train2to5+seed3+epoch1/pointer-length-letters-test.parquet,
    results/cutoff/scratch-6x64@untrained-seed3+full+pointer-twins-letters-train2to5+seed3+epoch1/pointer-twins-letters-test.parquet,
    results/lens/scratch-6x64@untrained-seed3+full+pointer-twins-letters-train2to5+seed3+epoch1/pointer-control-letters-test.parquet,
    results/lens/scratch-6x64@untrained-seed3+full+pointer-twins-letters-train2to5+seed3+epoch1/pointer-length-letters-test.parquet,
    results/lens/scratch-6x64@untrained-seed3+full+pointer-twins-letters-train2to5+seed3+epoch1/pointer-twins-letters-test.parquet,
    results/probe/scratch-6x64@untrained-seed3+full+pointer-twins-letters-train2to5+seed3+epoch1/pointer-control-letters-test.parquet,
    results/probe/scratch-6x64@untrained-seed3+full+pointer-twins-letters-train2to5+seed3+epoch1/pointer-length-letters-test.parquet,
    results/probe/scratch-6x64@untrained-seed3+full+pointer-twins-letters-train2to5+seed3+epoch1/pointer-twins-letters-test.parquet,
    results/reading/scratch-6x64@untrained-seed3+full+pointer-twins-letters-train2to5+seed3+epoch1/pointer-control-letters-test.parquet,
    results/reading/scratch-6x64@untrained-seed3+full+pointer-twins-letters-train2to5+seed3+epoch1/pointer-length-letters-test.parquet,
    results/reading/scratch-6x64@untrained-seed3+full+pointer-twins-letters-train2to5+seed3+epoch1/pointer-twins-letters-test.parquet,
    results/steps/scratch-6x64@untrained-seed3+full+pointer-twins-letters-train2to5+seed3+epoch1/pointer-control-letters-test.parquet,
    results/steps/scratch-6x64@untrained-seed3+full+pointer-twins-letters-train2to5+seed3+epoch1/pointer-length-letters-test.parquet,
    results/steps/scratch-6x64@untrained-seed3+full+pointer-twins-letters-train2to5+seed3+epoch1/pointer-twins-letters-test.parquet,
    results/windows/scratch-6x64@untrained-seed3+full+pointer-twins-letters-train2to5+seed3+epoch1/pointer-control-letters-test.parquet,
    results/windows/scratch-6x64@untrained-seed3+full+pointer-twins-letters-train2to5+seed3+epoch1/pointer-length-letters-test.parquet,
    results/windows/scratch-6x64@untrained-seed3+full+pointer-twins-letters-train2to5+seed3+epoch1/pointer-twins-letters-test.parquet]
  config: *id001
"gpt2, LoRA 2\u20135 on pointer, seed 1":
  commit: fbb6bc255a3302088899792747621601d4a3fc1f
  uncommitted_changes: false
  models: {gpt2: 607a30d783dfa663caf39e06633721c8d4cfcd7e}
  packages: {hopdepth: 0.1.0, torch: 2.13.0+cpu, transformers: 5.27.1, peft: 0.22.0,
    trl: 1.20.0, nnsight: 0.8.1, numpy: 2.4.6, pandas: 3.1.2}
  results: [results/finetunes/gpt2@main+lora+pointer-twins-letters-train2to5+seed1+epoch1,
    results/cutoff/gpt2@main+lora+pointer-twins-letters-train2to5+seed1+epoch1/pointer-twins-letters-test.parquet,
    results/lens/gpt2@main+lora+pointer-twins-letters-train2to5+seed1+epoch1/pointer-twins-letters-test.parquet,
    results/probe/gpt2@main+lora+pointer-twins-letters-train2to5+seed1+epoch1/pointer-twins-letters-test.parquet,
    results/reading/gpt2@main+lora+pointer-twins-letters-train2to5+seed1+epoch1/pointer-twins-letters-test.parquet,
    results/steps/gpt2@main+lora+pointer-twins-letters-train2to5+seed1+epoch1/pointer-twins-letters-test.parquet,
    results/windows/gpt2@main+lora+pointer-twins-letters-train2to5+seed1+epoch1/pointer-twins-letters-test.parquet]
  config:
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
    scratch:
      train: true
      seeds: [1, 2, 3]
      layers: 6
      width: 64
      steps: 3000
      contexts: 32
      learning_rate: 0.002
    pointer:
      hops: [2, 3, 4, 5]
      per_hop: 120
    depth:
      controls: []
"gpt2, LoRA 2\u20135 on pointer, seed 2":
  commit: fbb6bc255a3302088899792747621601d4a3fc1f
  uncommitted_changes: false
  models: {gpt2: 607a30d783dfa663caf39e06633721c8d4cfcd7e}
  packages: {hopdepth: 0.1.0, torch: 2.13.0+cpu, transformers: 5.27.1, peft: 0.22.0,
    trl: 1.20.0, nnsight: 0.8.1, numpy: 2.4.6, pandas: 3.1.2}
  results: [results/finetunes/gpt2@main+lora+pointer-twins-letters-train2to5+seed2+epoch1,
    results/cutoff/gpt2@main+lora+pointer-twins-letters-train2to5+seed2+epoch1/pointer-twins-letters-test.parquet,
    results/lens/gpt2@main+lora+pointer-twins-letters-train2to5+seed2+epoch1/pointer-twins-letters-test.parquet,
    results/probe/gpt2@main+lora+pointer-twins-letters-train2to5+seed2+epoch1/pointer-twins-letters-test.parquet,
    results/reading/gpt2@main+lora+pointer-twins-letters-train2to5+seed2+epoch1/pointer-twins-letters-test.parquet,
    results/steps/gpt2@main+lora+pointer-twins-letters-train2to5+seed2+epoch1/pointer-twins-letters-test.parquet,
    results/windows/gpt2@main+lora+pointer-twins-letters-train2to5+seed2+epoch1/pointer-twins-letters-test.parquet]
  config:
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
    scratch:
      train: true
      seeds: [1, 2, 3]
      layers: 6
      width: 64
      steps: 3000
      contexts: 32
      learning_rate: 0.002
    pointer:
      hops: [2, 3, 4, 5]
      per_hop: 120
    depth:
      controls: []
"gpt2, LoRA 2\u20135 on pointer, seed 3":
  commit: fbb6bc255a3302088899792747621601d4a3fc1f
  uncommitted_changes: false
  models: {gpt2: 607a30d783dfa663caf39e06633721c8d4cfcd7e}
  packages: {hopdepth: 0.1.0, torch: 2.13.0+cpu, transformers: 5.27.1, peft: 0.22.0,
    trl: 1.20.0, nnsight: 0.8.1, numpy: 2.4.6, pandas: 3.1.2}
  results: [results/finetunes/gpt2@main+lora+pointer-twins-letters-train2to5+seed3+epoch1,
    results/cutoff/gpt2@main+lora+pointer-twins-letters-train2to5+seed3+epoch1/pointer-twins-letters-test.parquet,
    results/lens/gpt2@main+lora+pointer-twins-letters-train2to5+seed3+epoch1/pointer-twins-letters-test.parquet,
    results/probe/gpt2@main+lora+pointer-twins-letters-train2to5+seed3+epoch1/pointer-twins-letters-test.parquet,
    results/reading/gpt2@main+lora+pointer-twins-letters-train2to5+seed3+epoch1/pointer-twins-letters-test.parquet,
    results/steps/gpt2@main+lora+pointer-twins-letters-train2to5+seed3+epoch1/pointer-twins-letters-test.parquet,
    results/windows/gpt2@main+lora+pointer-twins-letters-train2to5+seed3+epoch1/pointer-twins-letters-test.parquet]
  config:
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
    scratch:
      train: true
      seeds: [1, 2, 3]
      layers: 6
      width: 64
      steps: 3000
      contexts: 32
      learning_rate: 0.002
    pointer:
      hops: [2, 3, 4, 5]
      per_hop: 120
    depth:
      controls: []
"gpt2, LoRA 2\u201310":
  commit: fbb6bc255a3302088899792747621601d4a3fc1f
  uncommitted_changes: false
  models: {gpt2: 607a30d783dfa663caf39e06633721c8d4cfcd7e}
  packages: {hopdepth: 0.1.0, torch: 2.13.0+cpu, transformers: 5.27.1, peft: 0.22.0,
    trl: 1.20.0, nnsight: 0.8.1, numpy: 2.4.6, pandas: 3.1.2}
  results: [results/finetunes/gpt2@main+lora+family-clutrr-anonymous-train2to10+seed0+epoch20,
    results/cutoff/gpt2@main+lora+family-clutrr-anonymous-train2to10+seed0+epoch20/family-clutrr-anonymous-test.parquet,
    results/lens/gpt2@main+lora+family-clutrr-anonymous-train2to10+seed0+epoch20/family-clutrr-anonymous-test.parquet,
    results/probe/gpt2@main+lora+family-clutrr-anonymous-train2to10+seed0+epoch20/family-clutrr-anonymous-test.parquet,
    results/reading/gpt2@main+lora+family-clutrr-anonymous-train2to10+seed0+epoch20/family-clutrr-anonymous-test.parquet,
    results/steps/gpt2@main+lora+family-clutrr-anonymous-train2to10+seed0+epoch20/family-clutrr-anonymous-test.parquet,
    results/windows/gpt2@main+lora+family-clutrr-anonymous-train2to10+seed0+epoch20/family-clutrr-anonymous-test.parquet]
  config:
    models: [gpt2]
    stories: {per_hop: 100}
    finetune:
      models: [gpt2]
      max_hops: [10]
      leave_out: []
      examples: 1000
      epochs: 20
    patching:
      models: [gpt2]
      kinds: [siblings]
      hops: [3, 5, 7]
      pairs: 30
      candidates: 300
    depth:
      controls: [strict, matched, entailed, binding]
      hops: [2, 3, 4, 5, 6, 7, 8, 9, 10]
      per_hop: 42
    perplexity: {corpus: wikitext2, stop_above: 2000}
    plots:
      formats: [png]
      dpi: 120
