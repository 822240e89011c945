survey:
  commit: 9a514caad2029d47c44169e06bd148ce4185f19b
  uncommitted_changes: false
  models: {HuggingFaceTB/SmolLM2-135M-Instruct: 12fd25f77366fa6b3b4b768ec3050bf629380bac,
    distilbert/distilgpt2: 2290a62682d06624634c1f46a6ad5be0f47f38aa, gpt2: 607a30d783dfa663caf39e06633721c8d4cfcd7e,
    pythia-160m-deduped: 582159a2dfe3e712a8d47ae83dec95ae3bde8e7e}
  packages: {hopdepth: 0.2.0, torch: 2.13.0+cpu, transformers: 5.27.1, peft: 0.22.0,
    trl: 1.20.0, nnsight: 0.8.1, numpy: 2.4.6, pandas: 3.1.2}
  results: [results/steps/HuggingFaceTB--SmolLM2-135M-Instruct@main+pretrained/suite-agreement-plain-50_test.parquet,
    results/steps/HuggingFaceTB--SmolLM2-135M-Instruct@main+pretrained/suite-brackets-plain-60_test.parquet,
    results/steps/HuggingFaceTB--SmolLM2-135M-Instruct@main+pretrained/suite-facts-plain-60_test.parquet,
    results/steps/HuggingFaceTB--SmolLM2-135M-Instruct@main+pretrained/suite-left-plain-80_test.parquet,
    results/steps/HuggingFaceTB--SmolLM2-135M-Instruct@main+pretrained/suite-lists-plain-100_test.parquet,
    results/steps/HuggingFaceTB--SmolLM2-135M-Instruct@main+pretrained/suite-recall-plain-40_test.parquet,
    results/steps/distilbert--distilgpt2@main+pretrained/suite-agreement-plain-50_test.parquet,
    results/steps/distilbert--distilgpt2@main+pretrained/suite-brackets-plain-60_test.parquet,
    results/steps/distilbert--distilgpt2@main+pretrained/suite-facts-plain-60_test.parquet,
    results/steps/distilbert--distilgpt2@main+pretrained/suite-left-plain-80_test.parquet,
    results/steps/distilbert--distilgpt2@main+pretrained/suite-lists-plain-100_test.parquet,
    results/steps/distilbert--distilgpt2@main+pretrained/suite-recall-plain-40_test.parquet,
    results/steps/gpt2@main+pretrained/suite-agreement-plain-50_test.parquet, results/steps/gpt2@main+pretrained/suite-brackets-plain-60_test.parquet,
    results/steps/gpt2@main+pretrained/suite-facts-plain-60_test.parquet, results/steps/gpt2@main+pretrained/suite-left-plain-80_test.parquet,
    results/steps/gpt2@main+pretrained/suite-lists-plain-100_test.parquet, results/steps/gpt2@main+pretrained/suite-recall-plain-40_test.parquet,
    results/steps/pythia-160m-deduped@main+pretrained/suite-agreement-plain-50_test.parquet,
    results/steps/pythia-160m-deduped@main+pretrained/suite-brackets-plain-60_test.parquet,
    results/steps/pythia-160m-deduped@main+pretrained/suite-facts-plain-60_test.parquet,
    results/steps/pythia-160m-deduped@main+pretrained/suite-left-plain-80_test.parquet,
    results/steps/pythia-160m-deduped@main+pretrained/suite-lists-plain-100_test.parquet,
    results/steps/pythia-160m-deduped@main+pretrained/suite-recall-plain-40_test.parquet]
  config:
    preset: survey
    seed: 1
    models: [distilbert/distilgpt2, gpt2, pythia-160m-deduped, HuggingFaceTB/SmolLM2-135M-Instruct]
    survey:
      tasks:
      - {task: lists, per_level: 100}
      - {task: left, per_level: 80}
      - {task: facts, per_level: 60}
      - {task: brackets, per_level: 60}
      - {task: recall, per_level: 40}
      - {task: agreement, per_level: 50}
    plots:
      formats: [png]
      dpi: 130
repeats:
  commit: 9a514caad2029d47c44169e06bd148ce4185f19b
  uncommitted_changes: false
  models: {pythia-160m-deduped: 582159a2dfe3e712a8d47ae83dec95ae3bde8e7e}
  packages: {hopdepth: 0.2.0, torch: 2.13.0+cpu, transformers: 5.27.1, peft: 0.22.0,
    trl: 1.20.0, nnsight: 0.8.1, numpy: 2.4.6, pandas: 3.1.2}
  results: [results/steps/pythia-160m-deduped@main+pretrained/suite-brackets-reworded-60_test.parquet,
    results/steps/pythia-160m-deduped@main+pretrained/suite-left-reworded-80_test.parquet,
    results/steps/pythia-160m-deduped@main+pretrained/suite-lists-reworded-100_test.parquet]
  config:
    models: [EleutherAI/pythia-160m-deduped@main]
    seed: 2
    survey:
      tasks:
      - models: [EleutherAI/pythia-160m-deduped@main]
        per_level: 100
        task: lists-reworded
      - models: [EleutherAI/pythia-160m-deduped@main]
        per_level: 80
        task: left-reworded
      - models: [EleutherAI/pythia-160m-deduped@main]
        per_level: 60
        task: brackets-reworded
