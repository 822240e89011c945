"scratch-6x64, full 2\u20135 on pointer, seed 1":
  commit: 54755d822142b8ed6359463e9081ac763cae61fc
  uncommitted_changes: false
  models: {scratch-6x64: 83738cf25be4ca8f}
  packages: {hopdepth: 0.1.0, torch: 2.13.0+cpu, transformers: 5.27.1, peft: 0.22.0,
    trl: 1.20.0, nnsight: 0.8.1, numpy: 2.4.6, pandas: 3.1.2}
  results: [results/finetunes/scratch-6x64@untrained-seed1+full+pointer-twins-letters-train2to5+seed1+epoch1,
    results/cutoff/scratch-6x64@untrained-seed1+full+pointer-twins-letters-train2to5+seed1+epoch1/pointer-control-letters-test.parquet,
    results/cutoff/scratch-6x64@untrained-seed1+full+pointer-twins-letters-train2to5+seed1+epoch1/pointer-length-letters-test.parquet,
    results/cutoff/scratch-6x64@untrained-seed1+full+pointer-twins-letters-train2to5+seed1+epoch1/pointer-twins-letters-test.parquet,
    results/effects/scratch-6x64@untrained-seed1+full+pointer-twins-letters-train2to5+seed1+epoch1/pointer-control-letters-test.parquet,
    results/effects/scratch-6x64@untrained-seed1+full+pointer-twins-letters-train2to5+seed1+epoch1/pointer-length-letters-test.parquet,
    results/effects/scratch-6x64@untrained-seed1+full+pointer-twins-letters-train2to5+seed1+epoch1/pointer-twins-letters-test.parquet,
    results/lens/scratch-6x64@untrained-seed1+full+pointer-twins-letters-train2to5+seed1+epoch1/pointer-control-letters-test.parquet,
    results/lens/scratch-6x64@untrained-seed1+full+pointer-twins-letters-train2to5+seed1+epoch1/pointer-length-letters-test.parquet,
    results/lens/scratch-6x64@untrained-seed1+full+pointer-twins-letters-train2to5+seed1+epoch1/pointer-twins-letters-test.parquet,
    results/path/scratch-6x64@untrained-seed1+full+pointer-twins-letters-train2to5+seed1+epoch1/pointer-control-letters-test.parquet,
    results/path/scratch-6x64@untrained-seed1+full+pointer-twins-letters-train2to5+seed1+epoch1/pointer-length-letters-test.parquet,
    results/path/scratch-6x64@untrained-seed1+full+pointer-twins-letters-train2to5+seed1+epoch1/pointer-twins-letters-test.parquet,
    results/reading/scratch-6x64@untrained-seed1+full+pointer-twins-letters-train2to5+seed1+epoch1/pointer-control-letters-test.parquet,
    results/reading/scratch-6x64@untrained-seed1+full+pointer-twins-letters-train2to5+seed1+epoch1/pointer-length-letters-test.parquet,
    results/reading/scratch-6x64@untrained-seed1+full+pointer-twins-letters-train2to5+seed1+epoch1/pointer-twins-letters-test.parquet,
    results/steps/scratch-6x64@untrained-seed1+full+pointer-twins-letters-train2to5+seed1+epoch1/pointer-control-letters-test.parquet,
    results/steps/scratch-6x64@untrained-seed1+full+pointer-twins-letters-train2to5+seed1+epoch1/pointer-length-letters-test.parquet,
    results/steps/scratch-6x64@untrained-seed1+full+pointer-twins-letters-train2to5+seed1+epoch1/pointer-twins-letters-test.parquet]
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
      models: []
    scratch:
      train: true
      seeds: [1]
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
      models: []
"scratch-10x64, full 2\u201310 on pointer, seed 1":
  commit: 54755d822142b8ed6359463e9081ac763cae61fc
  uncommitted_changes: false
  models: {scratch-10x64: 89d863628d6d182a}
  packages: {hopdepth: 0.1.0, torch: 2.13.0+cpu, transformers: 5.27.1, peft: 0.22.0,
    trl: 1.20.0, nnsight: 0.8.1, numpy: 2.4.6, pandas: 3.1.2}
  results: [results/finetunes/scratch-10x64@untrained-seed1+full+pointer-twins-letters-train2to10+seed1+epoch1,
    results/cutoff/scratch-10x64@untrained-seed1+full+pointer-twins-letters-train2to10+seed1+epoch1/pointer-control-letters-test.parquet,
    results/cutoff/scratch-10x64@untrained-seed1+full+pointer-twins-letters-train2to10+seed1+epoch1/pointer-length-letters-test.parquet,
    results/cutoff/scratch-10x64@untrained-seed1+full+pointer-twins-letters-train2to10+seed1+epoch1/pointer-twins-letters-test.parquet,
    results/effects/scratch-10x64@untrained-seed1+full+pointer-twins-letters-train2to10+seed1+epoch1/pointer-control-letters-test.parquet,
    results/effects/scratch-10x64@untrained-seed1+full+pointer-twins-letters-train2to10+seed1+epoch1/pointer-length-letters-test.parquet,
    results/effects/scratch-10x64@untrained-seed1+full+pointer-twins-letters-train2to10+seed1+epoch1/pointer-twins-letters-test.parquet,
    results/lens/scratch-10x64@untrained-seed1+full+pointer-twins-letters-train2to10+seed1+epoch1/pointer-control-letters-test.parquet,
    results/lens/scratch-10x64@untrained-seed1+full+pointer-twins-letters-train2to10+seed1+epoch1/pointer-length-letters-test.parquet,
    results/lens/scratch-10x64@untrained-seed1+full+pointer-twins-letters-train2to10+seed1+epoch1/pointer-twins-letters-test.parquet,
    results/path/scratch-10x64@untrained-seed1+full+pointer-twins-letters-train2to10+seed1+epoch1/pointer-control-letters-test.parquet,
    results/path/scratch-10x64@untrained-seed1+full+pointer-twins-letters-train2to10+seed1+epoch1/pointer-length-letters-test.parquet,
    results/path/scratch-10x64@untrained-seed1+full+pointer-twins-letters-train2to10+seed1+epoch1/pointer-twins-letters-test.parquet,
    results/reading/scratch-10x64@untrained-seed1+full+pointer-twins-letters-train2to10+seed1+epoch1/pointer-control-letters-test.parquet,
    results/reading/scratch-10x64@untrained-seed1+full+pointer-twins-letters-train2to10+seed1+epoch1/pointer-length-letters-test.parquet,
    results/reading/scratch-10x64@untrained-seed1+full+pointer-twins-letters-train2to10+seed1+epoch1/pointer-twins-letters-test.parquet,
    results/steps/scratch-10x64@untrained-seed1+full+pointer-twins-letters-train2to10+seed1+epoch1/pointer-control-letters-test.parquet,
    results/steps/scratch-10x64@untrained-seed1+full+pointer-twins-letters-train2to10+seed1+epoch1/pointer-length-letters-test.parquet,
    results/steps/scratch-10x64@untrained-seed1+full+pointer-twins-letters-train2to10+seed1+epoch1/pointer-twins-letters-test.parquet]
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
      models: []
