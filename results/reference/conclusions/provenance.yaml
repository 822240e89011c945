"scratch-6x64, full 2\u20135 on pointer, seed 1":
  commit: 9a514caad2029d47c44169e06bd148ce4185f19b
  uncommitted_changes: false
  models: {scratch-6x64: 83738cf25be4ca8f}
  packages: {hopdepth: '0.1.0, 0.2.0', torch: 2.13.0+cpu, transformers: 5.27.1, peft: 0.22.0,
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
"scratch-10x64, full 2\u201310 on pointer, seed 1":
  commit: 9a514caad2029d47c44169e06bd148ce4185f19b
  uncommitted_changes: false
  models: {scratch-10x64: 89d863628d6d182a}
  packages: {hopdepth: '0.1.0, 0.2.0', torch: 2.13.0+cpu, transformers: 5.27.1, peft: 0.22.0,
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
"gpt2, LoRA 2\u201310":
  commit: 9a514caad2029d47c44169e06bd148ce4185f19b
  uncommitted_changes: false
  models: {gpt2: 607a30d783dfa663caf39e06633721c8d4cfcd7e}
  packages: {hopdepth: '0.1.0, 0.2.0', torch: 2.13.0+cpu, transformers: 5.27.1, peft: 0.22.0,
    trl: 1.20.0, nnsight: 0.8.1, numpy: 2.4.6, pandas: 3.1.2}
  results: [results/finetunes/gpt2@main+lora+family-clutrr-anonymous-train2to10+seed0+epoch20,
    results/cutoff/gpt2@main+lora+family-clutrr-anonymous-train2to10+seed0+epoch20/family-clutrr-anonymous-test.parquet,
    results/cutoff/gpt2@main+lora+family-clutrr-anonymous-train2to10+seed0+epoch20/family-siblings-anonymous-test.parquet,
    results/effects/gpt2@main+lora+family-clutrr-anonymous-train2to10+seed0+epoch20/family-clutrr-anonymous-test.parquet,
    results/effects/gpt2@main+lora+family-clutrr-anonymous-train2to10+seed0+epoch20/family-siblings-anonymous-test.parquet,
    results/lens/gpt2@main+lora+family-clutrr-anonymous-train2to10+seed0+epoch20/family-clutrr-anonymous-test.parquet,
    results/lens/gpt2@main+lora+family-clutrr-anonymous-train2to10+seed0+epoch20/family-siblings-anonymous-test.parquet,
    results/path/gpt2@main+lora+family-clutrr-anonymous-train2to10+seed0+epoch20/family-clutrr-anonymous-test.parquet,
    results/path/gpt2@main+lora+family-clutrr-anonymous-train2to10+seed0+epoch20/family-siblings-anonymous-test.parquet,
    results/reading/gpt2@main+lora+family-clutrr-anonymous-train2to10+seed0+epoch20/family-clutrr-anonymous-test.parquet,
    results/reading/gpt2@main+lora+family-clutrr-anonymous-train2to10+seed0+epoch20/family-siblings-anonymous-test.parquet,
    results/steps/gpt2@main+lora+family-clutrr-anonymous-train2to10+seed0+epoch20/family-clutrr-anonymous-test.parquet,
    results/steps/gpt2@main+lora+family-clutrr-anonymous-train2to10+seed0+epoch20/family-siblings-anonymous-test.parquet]
  config: &id001
    seed: 0
    models: [gpt2, pythia-160m-deduped]
    finetune:
      models: all
      max_hops: [10]
      examples: 1000
      epochs: 20
    stories: {per_hop: 30}
    depth:
      controls: [siblings]
      hops: [2, 3, 4, 5, 6, 7, 8, 9, 10]
      per_hop: 20
"gpt2, LoRA 2\u201310, repeated":
  commit: 723b0d0a1269e57f176d6c7e475b9416e8c583fc
  uncommitted_changes: false
  models: {gpt2@main+lora+family-clutrr-anonymous-train2to10+seed0+epoch20: 696bff6e3a2b8a6f}
  packages: {hopdepth: 0.2.0, torch: 2.13.0+cpu, transformers: 5.27.1, peft: 0.22.0,
    trl: 1.20.0, nnsight: 0.8.1, numpy: 2.4.6, pandas: 3.1.2}
  results: [results/steps/gpt2_main_lora_family-clutrr-anonymous-train2to10_seed0_epoch20@local+pretrained/family-clutrr-named-test.parquet,
    results/steps/gpt2_main_lora_family-clutrr-anonymous-train2to10_seed0_epoch20@local+pretrained/family-siblings-named-test.parquet]
  config:
    depth:
      controls: [siblings]
      hops: [2, 3, 4, 5, 6, 7, 8, 9, 10]
      per_hop: 20
    models: [gpt2@main+lora+family-clutrr-anonymous-train2to10+seed0+epoch20]
    seed: 1
    stories: {per_hop: 30}
    survey:
      tasks: [clutrr, siblings]
"gpt2, LoRA 2\u20135 on pointer, seed 1":
  commit: 9a514caad2029d47c44169e06bd148ce4185f19b
  uncommitted_changes: false
  models: {gpt2: 607a30d783dfa663caf39e06633721c8d4cfcd7e}
  packages: {hopdepth: '0.1.0, 0.2.0', torch: 2.13.0+cpu, transformers: 5.27.1, peft: 0.22.0,
    trl: 1.20.0, nnsight: 0.8.1, numpy: 2.4.6, pandas: 3.1.2}
  results: [results/finetunes/gpt2@main+lora+pointer-twins-letters-train2to5+seed1+epoch1,
    results/cutoff/gpt2@main+lora+pointer-twins-letters-train2to5+seed1+epoch1/pointer-control-letters-test.parquet,
    results/cutoff/gpt2@main+lora+pointer-twins-letters-train2to5+seed1+epoch1/pointer-length-letters-test.parquet,
    results/cutoff/gpt2@main+lora+pointer-twins-letters-train2to5+seed1+epoch1/pointer-twins-letters-test.parquet,
    results/effects/gpt2@main+lora+pointer-twins-letters-train2to5+seed1+epoch1/pointer-control-letters-test.parquet,
    results/effects/gpt2@main+lora+pointer-twins-letters-train2to5+seed1+epoch1/pointer-length-letters-test.parquet,
    results/effects/gpt2@main+lora+pointer-twins-letters-train2to5+seed1+epoch1/pointer-twins-letters-test.parquet,
    results/lens/gpt2@main+lora+pointer-twins-letters-train2to5+seed1+epoch1/pointer-control-letters-test.parquet,
    results/lens/gpt2@main+lora+pointer-twins-letters-train2to5+seed1+epoch1/pointer-length-letters-test.parquet,
    results/lens/gpt2@main+lora+pointer-twins-letters-train2to5+seed1+epoch1/pointer-twins-letters-test.parquet,
    results/path/gpt2@main+lora+pointer-twins-letters-train2to5+seed1+epoch1/pointer-control-letters-test.parquet,
    results/path/gpt2@main+lora+pointer-twins-letters-train2to5+seed1+epoch1/pointer-length-letters-test.parquet,
    results/path/gpt2@main+lora+pointer-twins-letters-train2to5+seed1+epoch1/pointer-twins-letters-test.parquet,
    results/reading/gpt2@main+lora+pointer-twins-letters-train2to5+seed1+epoch1/pointer-control-letters-test.parquet,
    results/reading/gpt2@main+lora+pointer-twins-letters-train2to5+seed1+epoch1/pointer-length-letters-test.parquet,
    results/reading/gpt2@main+lora+pointer-twins-letters-train2to5+seed1+epoch1/pointer-twins-letters-test.parquet,
    results/steps/gpt2@main+lora+pointer-twins-letters-train2to5+seed1+epoch1/pointer-control-letters-test.parquet,
    results/steps/gpt2@main+lora+pointer-twins-letters-train2to5+seed1+epoch1/pointer-length-letters-test.parquet,
    results/steps/gpt2@main+lora+pointer-twins-letters-train2to5+seed1+epoch1/pointer-twins-letters-test.parquet]
  config:
    seed: 1
    models: [gpt2]
    finetune:
      regimes: [lora]
      train_on: [pointer]
      examples: 5400
      epochs: 1
      batch_size: 6
      learning_rate: 0.0006
      warmup_steps: 20
    pointer:
      hops: [2, 3, 4, 5]
      per_hop: 50
"scratch-6x64, full 2\u20135 on pointer, seed 1, repeated":
  commit: 9a514caad2029d47c44169e06bd148ce4185f19b
  uncommitted_changes: false
  models: {scratch-6x64@untrained-seed1+full+pointer-twins-letters-train2to5+seed1+epoch1: bbe5fad80f902233}
  packages: {hopdepth: 0.2.0, torch: 2.13.0+cpu, transformers: 5.27.1, peft: 0.22.0,
    trl: 1.20.0, nnsight: 0.8.1, numpy: 2.4.6, pandas: 3.1.2}
  results: [results/steps/scratch-6x64_untrained-seed1_full_pointer-twins-letters-train2to5_seed1_epoch1@local+pretrained/pointer-twins-letters-test.parquet]
  config:
    models: [scratch-6x64@untrained-seed1+full+pointer-twins-letters-train2to5+seed1+epoch1]
    pointer: {per_hop: 120}
    seed: 2
    survey:
      tasks: [pointer]
"scratch-10x64, full 2\u201310 on pointer, seed 1, repeated":
  commit: 9a514caad2029d47c44169e06bd148ce4185f19b
  uncommitted_changes: false
  models: {scratch-10x64@untrained-seed1+full+pointer-twins-letters-train2to10+seed1+epoch1: 3e77c1df74d7094f}
  packages: {hopdepth: 0.2.0, torch: 2.13.0+cpu, transformers: 5.27.1, peft: 0.22.0,
    trl: 1.20.0, nnsight: 0.8.1, numpy: 2.4.6, pandas: 3.1.2}
  results: [results/steps/scratch-10x64_untrained-seed1_full_pointer-twins-letters-train2to10_seed1_epoch1@local+pretrained/pointer-twins-letters-test.parquet]
  config:
    models: [scratch-10x64@untrained-seed1+full+pointer-twins-letters-train2to10+seed1+epoch1]
    pointer:
      hops: [2, 3, 4, 5, 6, 7, 8, 9, 10]
      per_hop: 100
    seed: 2
    survey:
      tasks: [pointer]
"gpt2, LoRA 2\u20135 on pointer, seed 1, repeated":
  commit: 9a514caad2029d47c44169e06bd148ce4185f19b
  uncommitted_changes: false
  models: {gpt2@main+lora+pointer-twins-letters-train2to5+seed1+epoch1: 06eb8c449845922f}
  packages: {hopdepth: 0.2.0, torch: 2.13.0+cpu, transformers: 5.27.1, peft: 0.22.0,
    trl: 1.20.0, nnsight: 0.8.1, numpy: 2.4.6, pandas: 3.1.2}
  results: [results/steps/gpt2_main_lora_pointer-twins-letters-train2to5_seed1_epoch1@local+pretrained/pointer-twins-letters-test.parquet]
  config:
    models: [gpt2@main+lora+pointer-twins-letters-train2to5+seed1+epoch1]
    pointer: {per_hop: 50}
    seed: 2
    survey:
      tasks: [pointer]
"gpt2, full 2\u201310":
  commit: 9a514caad2029d47c44169e06bd148ce4185f19b
  uncommitted_changes: false
  models: {gpt2: 607a30d783dfa663caf39e06633721c8d4cfcd7e}
  packages: {hopdepth: 0.2.0, torch: 2.13.0+cpu, transformers: 5.27.1, peft: 0.22.0,
    trl: 1.20.0, nnsight: 0.8.1, numpy: 2.4.6, pandas: 3.1.2}
  results: [results/finetunes/gpt2@main+full+family-clutrr-anonymous-train2to10+seed0+epoch20,
    results/cutoff/gpt2@main+full+family-clutrr-anonymous-train2to10+seed0+epoch20/family-clutrr-anonymous-test.parquet,
    results/cutoff/gpt2@main+full+family-clutrr-anonymous-train2to10+seed0+epoch20/family-siblings-anonymous-test.parquet,
    results/effects/gpt2@main+full+family-clutrr-anonymous-train2to10+seed0+epoch20/family-clutrr-anonymous-test.parquet,
    results/effects/gpt2@main+full+family-clutrr-anonymous-train2to10+seed0+epoch20/family-siblings-anonymous-test.parquet,
    results/lens/gpt2@main+full+family-clutrr-anonymous-train2to10+seed0+epoch20/family-clutrr-anonymous-test.parquet,
    results/lens/gpt2@main+full+family-clutrr-anonymous-train2to10+seed0+epoch20/family-siblings-anonymous-test.parquet,
    results/path/gpt2@main+full+family-clutrr-anonymous-train2to10+seed0+epoch20/family-clutrr-anonymous-test.parquet,
    results/path/gpt2@main+full+family-clutrr-anonymous-train2to10+seed0+epoch20/family-siblings-anonymous-test.parquet,
    results/reading/gpt2@main+full+family-clutrr-anonymous-train2to10+seed0+epoch20/family-clutrr-anonymous-test.parquet,
    results/reading/gpt2@main+full+family-clutrr-anonymous-train2to10+seed0+epoch20/family-siblings-anonymous-test.parquet,
    results/steps/gpt2@main+full+family-clutrr-anonymous-train2to10+seed0+epoch20/family-clutrr-anonymous-test.parquet,
    results/steps/gpt2@main+full+family-clutrr-anonymous-train2to10+seed0+epoch20/family-siblings-anonymous-test.parquet]
  config: *id001
"gpt2, full 2\u201310, repeated":
  commit: 9a514caad2029d47c44169e06bd148ce4185f19b
  uncommitted_changes: false
  models: {gpt2@main+full+family-clutrr-anonymous-train2to10+seed0+epoch20: 325f5a5b5b505159}
  packages: {hopdepth: 0.2.0, torch: 2.13.0+cpu, transformers: 5.27.1, peft: 0.22.0,
    trl: 1.20.0, nnsight: 0.8.1, numpy: 2.4.6, pandas: 3.1.2}
  results: [results/steps/gpt2_main_full_family-clutrr-anonymous-train2to10_seed0_epoch20@local+pretrained/family-clutrr-named-test.parquet,
    results/steps/gpt2_main_full_family-clutrr-anonymous-train2to10_seed0_epoch20@local+pretrained/family-siblings-named-test.parquet]
  config:
    depth:
      controls: [siblings]
      hops: [2, 3, 4, 5, 6, 7, 8, 9, 10]
      per_hop: 20
    models: [gpt2@main+full+family-clutrr-anonymous-train2to10+seed0+epoch20]
    seed: 1
    stories: {per_hop: 30}
    survey:
      tasks: [clutrr, siblings]
"pythia-160m-deduped, LoRA 2\u201310":
  commit: 9a514caad2029d47c44169e06bd148ce4185f19b
  uncommitted_changes: false
  models: {pythia-160m-deduped: 582159a2dfe3e712a8d47ae83dec95ae3bde8e7e}
  packages: {hopdepth: 0.2.0, torch: 2.13.0+cpu, transformers: 5.27.1, peft: 0.22.0,
    trl: 1.20.0, nnsight: 0.8.1, numpy: 2.4.6, pandas: 3.1.2}
  results: [results/finetunes/pythia-160m-deduped@main+lora+family-clutrr-anonymous-train2to10+seed0+epoch20,
    results/cutoff/pythia-160m-deduped@main+lora+family-clutrr-anonymous-train2to10+seed0+epoch20/family-clutrr-anonymous-test.parquet,
    results/cutoff/pythia-160m-deduped@main+lora+family-clutrr-anonymous-train2to10+seed0+epoch20/family-siblings-anonymous-test.parquet,
    results/effects/pythia-160m-deduped@main+lora+family-clutrr-anonymous-train2to10+seed0+epoch20/family-clutrr-anonymous-test.parquet,
    results/effects/pythia-160m-deduped@main+lora+family-clutrr-anonymous-train2to10+seed0+epoch20/family-siblings-anonymous-test.parquet,
    results/lens/pythia-160m-deduped@main+lora+family-clutrr-anonymous-train2to10+seed0+epoch20/family-clutrr-anonymous-test.parquet,
    results/lens/pythia-160m-deduped@main+lora+family-clutrr-anonymous-train2to10+seed0+epoch20/family-siblings-anonymous-test.parquet,
    results/path/pythia-160m-deduped@main+lora+family-clutrr-anonymous-train2to10+seed0+epoch20/family-clutrr-anonymous-test.parquet,
    results/path/pythia-160m-deduped@main+lora+family-clutrr-anonymous-train2to10+seed0+epoch20/family-siblings-anonymous-test.parquet,
    results/reading/pythia-160m-deduped@main+lora+family-clutrr-anonymous-train2to10+seed0+epoch20/family-clutrr-anonymous-test.parquet,
    results/reading/pythia-160m-deduped@main+lora+family-clutrr-anonymous-train2to10+seed0+epoch20/family-siblings-anonymous-test.parquet,
    results/steps/pythia-160m-deduped@main+lora+family-clutrr-anonymous-train2to10+seed0+epoch20/family-clutrr-anonymous-test.parquet,
    results/steps/pythia-160m-deduped@main+lora+family-clutrr-anonymous-train2to10+seed0+epoch20/family-siblings-anonymous-test.parquet]
  config: &id002
    seed: 0
    models: [gpt2, pythia-160m-deduped]
    finetune:
      models: all
      max_hops: [10]
      examples: 1000
      epochs: 20
    stories: {per_hop: 30}
    depth:
      controls: [siblings]
      hops: [2, 3, 4, 5, 6, 7, 8, 9, 10]
      per_hop: 20
"pythia-160m-deduped, LoRA 2\u201310, repeated":
  commit: 9a514caad2029d47c44169e06bd148ce4185f19b
  uncommitted_changes: false
  models: {pythia-160m-deduped@main+lora+family-clutrr-anonymous-train2to10+seed0+epoch20: 0165fcb2e062a03b}
  packages: {hopdepth: 0.2.0, torch: 2.13.0+cpu, transformers: 5.27.1, peft: 0.22.0,
    trl: 1.20.0, nnsight: 0.8.1, numpy: 2.4.6, pandas: 3.1.2}
  results: [results/steps/pythia-160m-deduped_main_lora_family-clutrr-anonymous-train2to10_seed0_epoch20@local+pretrained/family-clutrr-named-test.parquet,
    results/steps/pythia-160m-deduped_main_lora_family-clutrr-anonymous-train2to10_seed0_epoch20@local+pretrained/family-siblings-named-test.parquet]
  config:
    depth:
      controls: [siblings]
      hops: [2, 3, 4, 5, 6, 7, 8, 9, 10]
      per_hop: 20
    models: [pythia-160m-deduped@main+lora+family-clutrr-anonymous-train2to10+seed0+epoch20]
    seed: 1
    stories: {per_hop: 30}
    survey:
      tasks: [clutrr, siblings]
"pythia-160m-deduped, full 2\u201310":
  commit: 9a514caad2029d47c44169e06bd148ce4185f19b
  uncommitted_changes: false
  models: {pythia-160m-deduped: 582159a2dfe3e712a8d47ae83dec95ae3bde8e7e}
  packages: {hopdepth: 0.2.0, torch: 2.13.0+cpu, transformers: 5.27.1, peft: 0.22.0,
    trl: 1.20.0, nnsight: 0.8.1, numpy: 2.4.6, pandas: 3.1.2}
  results: [results/finetunes/pythia-160m-deduped@main+full+family-clutrr-anonymous-train2to10+seed0+epoch20,
    results/cutoff/pythia-160m-deduped@main+full+family-clutrr-anonymous-train2to10+seed0+epoch20/family-clutrr-anonymous-test.parquet,
    results/cutoff/pythia-160m-deduped@main+full+family-clutrr-anonymous-train2to10+seed0+epoch20/family-siblings-anonymous-test.parquet,
    results/effects/pythia-160m-deduped@main+full+family-clutrr-anonymous-train2to10+seed0+epoch20/family-clutrr-anonymous-test.parquet,
    results/effects/pythia-160m-deduped@main+full+family-clutrr-anonymous-train2to10+seed0+epoch20/family-siblings-anonymous-test.parquet,
    results/lens/pythia-160m-deduped@main+full+family-clutrr-anonymous-train2to10+seed0+epoch20/family-clutrr-anonymous-test.parquet,
    results/lens/pythia-160m-deduped@main+full+family-clutrr-anonymous-train2to10+seed0+epoch20/family-siblings-anonymous-test.parquet,
    results/path/pythia-160m-deduped@main+full+family-clutrr-anonymous-train2to10+seed0+epoch20/family-clutrr-anonymous-test.parquet,
    results/path/pythia-160m-deduped@main+full+family-clutrr-anonymous-train2to10+seed0+epoch20/family-siblings-anonymous-test.parquet,
    results/reading/pythia-160m-deduped@main+full+family-clutrr-anonymous-train2to10+seed0+epoch20/family-clutrr-anonymous-test.parquet,
    results/reading/pythia-160m-deduped@main+full+family-clutrr-anonymous-train2to10+seed0+epoch20/family-siblings-anonymous-test.parquet,
    results/steps/pythia-160m-deduped@main+full+family-clutrr-anonymous-train2to10+seed0+epoch20/family-clutrr-anonymous-test.parquet,
    results/steps/pythia-160m-deduped@main+full+family-clutrr-anonymous-train2to10+seed0+epoch20/family-siblings-anonymous-test.parquet]
  config: *id002
"pythia-160m-deduped, full 2\u201310, repeated":
  commit: 9a514caad2029d47c44169e06bd148ce4185f19b
  uncommitted_changes: false
  models: {pythia-160m-deduped@main+full+family-clutrr-anonymous-train2to10+seed0+epoch20: 201f0d2e1ee3d56a}
  packages: {hopdepth: 0.2.0, torch: 2.13.0+cpu, transformers: 5.27.1, peft: 0.22.0,
    trl: 1.20.0, nnsight: 0.8.1, numpy: 2.4.6, pandas: 3.1.2}
  results: [results/steps/pythia-160m-deduped_main_full_family-clutrr-anonymous-train2to10_seed0_epoch20@local+pretrained/family-clutrr-named-test.parquet,
    results/steps/pythia-160m-deduped_main_full_family-clutrr-anonymous-train2to10_seed0_epoch20@local+pretrained/family-siblings-named-test.parquet]
  config:
    depth:
      controls: [siblings]
      hops: [2, 3, 4, 5, 6, 7, 8, 9, 10]
      per_hop: 20
    models: [pythia-160m-deduped@main+full+family-clutrr-anonymous-train2to10+seed0+epoch20]
    seed: 1
    stories: {per_hop: 30}
    survey:
      tasks: [clutrr, siblings]
