runs:
- commit: 31b022de9de8721b1cdb5d0d89a97e0fb1cdab7a
  uncommitted_changes: false
  models:
    gpt2: 607a30d783dfa663caf39e06633721c8d4cfcd7e
    pythia-160m-deduped: 582159a2dfe3e712a8d47ae83dec95ae3bde8e7e
  packages:
    hopdepth: 0.1.0
    torch: 2.13.0+cpu
    transformers: 5.27.1
    peft: 0.22.0
    trl: 1.20.0
    nnsight: 0.8.1
    numpy: 2.4.6
    pandas: 3.1.2
  results:
  - results/attention/gpt2@main+full+family-clutrr-anonymous-train2to10+seed0+epoch20/family-clutrr-anonymous-siblings.parquet
  - results/attention/gpt2@main+lora+family-clutrr-anonymous-train2to10+seed0+epoch20/family-clutrr-anonymous-siblings.parquet
  - results/finetunes/gpt2@main+full+family-clutrr-anonymous-train2to10+seed0+epoch20
  - results/finetunes/gpt2@main+lora+family-clutrr-anonymous-train2to10+seed0+epoch20
  - results/flips/gpt2@main+full+family-clutrr-anonymous-train2to10+seed0+epoch20/family-clutrr-anonymous-siblings.parquet
  - results/flips/gpt2@main+lora+family-clutrr-anonymous-train2to10+seed0+epoch20/family-clutrr-anonymous-siblings.parquet
  - results/flips/gpt2@main+pretrained/family-clutrr-anonymous-siblings.parquet
  - results/flips/gpt2@main+pretrained/family-clutrr-named-siblings.parquet
  - results/lens/gpt2@main+full+family-clutrr-anonymous-train2to10+seed0+epoch20/family-clutrr-anonymous-long.parquet
  - results/lens/gpt2@main+full+family-clutrr-anonymous-train2to10+seed0+epoch20/family-clutrr-anonymous-test.parquet
  - results/lens/gpt2@main+full+family-clutrr-anonymous-train2to10+seed0+epoch20/family-matched-anonymous-test.parquet
  - results/lens/gpt2@main+full+family-clutrr-anonymous-train2to10+seed0+epoch20/family-strict-anonymous-test.parquet
  - results/lens/gpt2@main+lora+family-clutrr-anonymous-train2to10+seed0+epoch20/family-clutrr-anonymous-long.parquet
  - results/lens/gpt2@main+lora+family-clutrr-anonymous-train2to10+seed0+epoch20/family-clutrr-anonymous-test.parquet
  - results/lens/gpt2@main+lora+family-clutrr-anonymous-train2to10+seed0+epoch20/family-matched-anonymous-test.parquet
  - results/lens/gpt2@main+lora+family-clutrr-anonymous-train2to10+seed0+epoch20/family-strict-anonymous-test.parquet
  - results/lens/gpt2@main+pretrained/binding-chains-letters-test.parquet
  - results/lens/gpt2@main+pretrained/family-clutrr-anonymous-long.parquet
  - results/lens/gpt2@main+pretrained/family-clutrr-anonymous-test.parquet
  - results/lens/gpt2@main+pretrained/family-clutrr-named-test.parquet
  - results/lens/gpt2@main+pretrained/family-matched-named-test.parquet
  - results/lens/gpt2@main+pretrained/family-strict-named-test.parquet
  - results/lens/pythia-160m-deduped@main+pretrained/binding-chains-letters-test.parquet
  - results/lens/pythia-160m-deduped@main+pretrained/family-clutrr-named-test.parquet
  - results/lens/pythia-160m-deduped@main+pretrained/family-matched-named-test.parquet
  - results/lens/pythia-160m-deduped@main+pretrained/family-strict-named-test.parquet
  - results/lens_grid/gpt2@main+full+family-clutrr-anonymous-train2to10+seed0+epoch20/family-clutrr-anonymous-siblings.parquet
  - results/lens_grid/gpt2@main+lora+family-clutrr-anonymous-train2to10+seed0+epoch20/family-clutrr-anonymous-siblings.parquet
  - results/patching/gpt2@main+full+family-clutrr-anonymous-train2to10+seed0+epoch20/family-clutrr-anonymous-siblings.parquet
  - results/patching/gpt2@main+lora+family-clutrr-anonymous-train2to10+seed0+epoch20/family-clutrr-anonymous-siblings.parquet
  - results/patching/gpt2@main+pretrained/family-clutrr-anonymous-siblings.parquet
  - results/patching/gpt2@main+pretrained/family-clutrr-named-siblings.parquet
  - results/patching_grid/gpt2@main+full+family-clutrr-anonymous-train2to10+seed0+epoch20/family-clutrr-anonymous-siblings.parquet
  - results/patching_grid/gpt2@main+lora+family-clutrr-anonymous-train2to10+seed0+epoch20/family-clutrr-anonymous-siblings.parquet
  - results/patching_grid/gpt2@main+pretrained/family-clutrr-named-siblings.parquet
  - results/perplexity/gpt2@main+full+family-clutrr-anonymous-train2to10+seed0+epoch20.parquet
  - results/perplexity/gpt2@main+lora+family-clutrr-anonymous-train2to10+seed0+epoch20.parquet
  - results/perplexity/gpt2@main+pretrained.parquet
  - results/perplexity/pythia-160m-deduped@main+pretrained.parquet
  - results/residual/gpt2@main+full+family-clutrr-anonymous-train2to10+seed0+epoch20/family-clutrr-anonymous-test.parquet
  - results/residual/gpt2@main+lora+family-clutrr-anonymous-train2to10+seed0+epoch20/family-clutrr-anonymous-test.parquet
  - results/residual/gpt2@main+pretrained/family-clutrr-anonymous-test.parquet
  - results/residual/gpt2@main+pretrained/family-clutrr-named-test.parquet
  - results/residual/pythia-160m-deduped@main+pretrained/family-clutrr-named-test.parquet
- commit: f9369e6846d3f3b95c6df0907480244385666851
  uncommitted_changes: false
  models:
    gpt2: 607a30d783dfa663caf39e06633721c8d4cfcd7e
    pythia-410m-deduped: c4fc8d586d62df497f1f9b69d66d3ca419992d3e
  packages:
    hopdepth: 0.1.0
    torch: 2.13.0+cpu
    transformers: 5.27.1
    peft: 0.22.0
    trl: 1.20.0
    nnsight: 0.8.1
    numpy: 2.4.6
    pandas: 3.1.2
  results:
  - results/finetunes/gpt2@main+lora+family-clutrr-anonymous-train2to5+seed0+epoch20
  - results/lens/gpt2@main+lora+family-clutrr-anonymous-train2to5+seed0+epoch20/family-clutrr-anonymous-long.parquet
  - results/lens/gpt2@main+lora+family-clutrr-anonymous-train2to5+seed0+epoch20/family-clutrr-anonymous-test.parquet
  - results/lens/gpt2@main+lora+family-clutrr-anonymous-train2to5+seed0+epoch20/family-matched-anonymous-test.parquet
  - results/lens/gpt2@main+lora+family-clutrr-anonymous-train2to5+seed0+epoch20/family-strict-anonymous-test.parquet
  - results/lens/pythia-410m-deduped@main+pretrained/binding-chains-letters-test.parquet
  - results/lens/pythia-410m-deduped@main+pretrained/family-clutrr-named-test.parquet
  - results/lens/pythia-410m-deduped@main+pretrained/family-matched-named-test.parquet
  - results/lens/pythia-410m-deduped@main+pretrained/family-strict-named-test.parquet
  - results/perplexity/gpt2@main+lora+family-clutrr-anonymous-train2to5+seed0+epoch20.parquet
  - results/residual/pythia-410m-deduped@main+pretrained/family-clutrr-named-test.parquet
- commit: 1bd231f10da182d9f60154f5c2b2001d27593e30
  uncommitted_changes: false
  models:
    gpt2: 607a30d783dfa663caf39e06633721c8d4cfcd7e
    pythia-160m-deduped: 582159a2dfe3e712a8d47ae83dec95ae3bde8e7e
    pythia-410m-deduped: c4fc8d586d62df497f1f9b69d66d3ca419992d3e
  packages:
    hopdepth: 0.1.0
    torch: 2.13.0+cpu
    transformers: 5.27.1
    peft: 0.22.0
    trl: 1.20.0
    nnsight: 0.8.1
    numpy: 2.4.6
    pandas: 3.1.2
  results:
  - results/finetunes/gpt2@main+full+family-clutrr-anonymous-train2to5+seed0+epoch20
  - results/finetunes/pythia-160m-deduped@main+lora+family-clutrr-anonymous-train2to10+seed0+epoch20
  - results/lens/gpt2@main+full+family-clutrr-anonymous-train2to5+seed0+epoch20/family-clutrr-anonymous-long.parquet
  - results/lens/gpt2@main+full+family-clutrr-anonymous-train2to5+seed0+epoch20/family-clutrr-anonymous-test.parquet
  - results/lens/gpt2@main+full+family-clutrr-anonymous-train2to5+seed0+epoch20/family-matched-anonymous-test.parquet
  - results/lens/gpt2@main+full+family-clutrr-anonymous-train2to5+seed0+epoch20/family-strict-anonymous-test.parquet
  - results/lens/pythia-160m-deduped@main+lora+family-clutrr-anonymous-train2to10+seed0+epoch20/family-clutrr-anonymous-long.parquet
  - results/lens/pythia-160m-deduped@main+lora+family-clutrr-anonymous-train2to10+seed0+epoch20/family-clutrr-anonymous-test.parquet
  - results/lens/pythia-160m-deduped@main+lora+family-clutrr-anonymous-train2to10+seed0+epoch20/family-matched-anonymous-test.parquet
  - results/lens/pythia-160m-deduped@main+lora+family-clutrr-anonymous-train2to10+seed0+epoch20/family-strict-anonymous-test.parquet
  - results/lens/pythia-160m-deduped@main+pretrained/family-clutrr-anonymous-long.parquet
  - results/lens/pythia-160m-deduped@main+pretrained/family-clutrr-anonymous-test.parquet
  - results/lens/pythia-410m-deduped@main+pretrained/family-clutrr-named-test.parquet
  - results/perplexity/gpt2@main+full+family-clutrr-anonymous-train2to5+seed0+epoch20.parquet
  - results/perplexity/pythia-160m-deduped@main+lora+family-clutrr-anonymous-train2to10+seed0+epoch20.parquet
  - results/perplexity/pythia-410m-deduped@main+pretrained.parquet
  - results/residual/pythia-160m-deduped@main+lora+family-clutrr-anonymous-train2to10+seed0+epoch20/family-clutrr-anonymous-test.parquet
  - results/residual/pythia-160m-deduped@main+pretrained/family-clutrr-anonymous-test.parquet
  - results/residual/pythia-410m-deduped@main+pretrained/family-clutrr-named-test.parquet
- commit: abff3b4e5fa94773e4111aec3ee7814b8e69cfc5
  uncommitted_changes: false
  models:
    gpt2-large: 32b71b12589c2f8d625668d2335a01cac3249519
    gpt2-medium: 6dcaa7a952f72f9298047fd5137cd6e4f05f41da
  packages:
    hopdepth: 0.1.0
    torch: 2.13.0+cpu
    transformers: 5.27.1
    peft: 0.22.0
    trl: 1.20.0
    nnsight: 0.8.1
    numpy: 2.4.6
    pandas: 3.1.2
  results:
  - results/flips/gpt2-large@main+pretrained/family-clutrr-named-siblings.parquet
  - results/lens/gpt2-large@main+pretrained/family-clutrr-named-test.parquet
  - results/lens/gpt2-medium@main+pretrained/family-clutrr-named-test.parquet
  - results/patching/gpt2-large@main+pretrained/family-clutrr-named-siblings.parquet
  - results/residual/gpt2-large@main+pretrained/family-clutrr-named-test.parquet
  - results/residual/gpt2-medium@main+pretrained/family-clutrr-named-test.parquet
  fewer_pairs: 12
- commit: 2637297143eb3fe6427a913b80fa4eb7fbfc163c
  uncommitted_changes: false
  models:
    gpt2-medium: 6dcaa7a952f72f9298047fd5137cd6e4f05f41da
  packages:
    hopdepth: 0.1.0
    torch: 2.13.0+cpu
    transformers: 5.27.1
    peft: 0.22.0
    trl: 1.20.0
    nnsight: 0.8.1
    numpy: 2.4.6
    pandas: 3.1.2
  results:
  - results/lens/gpt2-medium@main+pretrained/family-clutrr-named-test.parquet
  - results/perplexity/gpt2-medium@main+pretrained.parquet
  - results/residual/gpt2-medium@main+pretrained/family-clutrr-named-test.parquet
- commit: bfee6a57b07ce5cc00fc37e69cae7ae1a511345d
  uncommitted_changes: false
  models:
    gpt2: 607a30d783dfa663caf39e06633721c8d4cfcd7e
    gpt2-large: 32b71b12589c2f8d625668d2335a01cac3249519
    gpt2-medium: 6dcaa7a952f72f9298047fd5137cd6e4f05f41da
    pythia-160m-deduped: 582159a2dfe3e712a8d47ae83dec95ae3bde8e7e
    pythia-410m-deduped: c4fc8d586d62df497f1f9b69d66d3ca419992d3e
  packages:
    hopdepth: 0.1.0
    torch: 2.13.0+cpu
    transformers: 5.27.1
    peft: 0.22.0
    trl: 1.20.0
    nnsight: 0.8.1
    numpy: 2.4.6
    pandas: 3.1.2
  results:
  - results/lens/gpt2-large@main+pretrained/family-clutrr-named-test.parquet
  - results/lens/gpt2-medium@main+pretrained/family-clutrr-named-test.parquet
  - results/lens/gpt2@main+pretrained/family-clutrr-named-test.parquet
  - results/lens/pythia-160m-deduped@main+pretrained/family-clutrr-named-test.parquet
  - results/lens/pythia-410m-deduped@main+pretrained/family-clutrr-named-test.parquet
  - results/residual/gpt2-large@main+pretrained/family-clutrr-named-test.parquet
  - results/residual/gpt2-medium@main+pretrained/family-clutrr-named-test.parquet
  - results/residual/gpt2@main+pretrained/family-clutrr-named-test.parquet
  - results/residual/pythia-160m-deduped@main+pretrained/family-clutrr-named-test.parquet
  - results/residual/pythia-410m-deduped@main+pretrained/family-clutrr-named-test.parquet
- commit: 77a042a344907cdca91d48ee99d7659807cc450f
  uncommitted_changes: false
  models:
    phi-1.5: 77aa61eeac94fbf33d492b9f2744c98b42d5b5eb
  packages:
    hopdepth: 0.1.0
    torch: 2.13.0+cpu
    transformers: 5.27.1
    peft: 0.22.0
    trl: 1.20.0
    nnsight: 0.8.1
    numpy: 2.4.6
    pandas: 3.1.2
  results:
  - results/lens/phi-1.5@main+pretrained/family-clutrr-named-test.parquet
  - results/residual/phi-1.5@main+pretrained/family-clutrr-named-test.parquet
- commit: 9a514caad2029d47c44169e06bd148ce4185f19b
  uncommitted_changes: false
  models:
    pythia-160m-deduped: 582159a2dfe3e712a8d47ae83dec95ae3bde8e7e
  packages:
    hopdepth: 0.2.0
    torch: 2.13.0+cpu
    transformers: 5.27.1
    peft: 0.22.0
    trl: 1.20.0
    nnsight: 0.8.1
    numpy: 2.4.6
    pandas: 3.1.2
  results:
  - results/finetunes/pythia-160m-deduped@main+full+family-clutrr-anonymous-train2to10+seed0+epoch20
  - results/lens/pythia-160m-deduped@main+full+family-clutrr-anonymous-train2to10+seed0+epoch20/family-clutrr-anonymous-long.parquet
  - results/lens/pythia-160m-deduped@main+full+family-clutrr-anonymous-train2to10+seed0+epoch20/family-clutrr-anonymous-test.parquet
  - results/lens/pythia-160m-deduped@main+full+family-clutrr-anonymous-train2to10+seed0+epoch20/family-matched-anonymous-test.parquet
  - results/lens/pythia-160m-deduped@main+full+family-clutrr-anonymous-train2to10+seed0+epoch20/family-strict-anonymous-test.parquet
  - results/perplexity/pythia-160m-deduped@main+full+family-clutrr-anonymous-train2to10+seed0+epoch20.parquet
  - results/residual/pythia-160m-deduped@main+full+family-clutrr-anonymous-train2to10+seed0+epoch20/family-clutrr-anonymous-test.parquet
