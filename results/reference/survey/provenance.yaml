survey:
  commit: 77a042a344907cdca91d48ee99d7659807cc450f
  uncommitted_changes: false
  models: {distilbert/distilgpt2: 2290a62682d06624634c1f46a6ad5be0f47f38aa, gpt2: 607a30d783dfa663caf39e06633721c8d4cfcd7e,
    gpt2-large: 32b71b12589c2f8d625668d2335a01cac3249519, gpt2-medium: 6dcaa7a952f72f9298047fd5137cd6e4f05f41da,
    pythia-160m-deduped: 582159a2dfe3e712a8d47ae83dec95ae3bde8e7e}
  packages: {hopdepth: 0.1.0, torch: 2.13.0+cpu, transformers: 5.27.1, peft: 0.22.0,
    trl: 1.20.0, nnsight: 0.8.1, numpy: 2.4.6, pandas: 3.1.2}
  results: [results/steps/distilbert--distilgpt2@main+pretrained/suite-agreement-plain-100_test.parquet,
    results/steps/distilbert--distilgpt2@main+pretrained/suite-assignments-plain-50_test.parquet,
    results/steps/distilbert--distilgpt2@main+pretrained/suite-brackets-plain-50_test.parquet,
    results/steps/distilbert--distilgpt2@main+pretrained/suite-facts-plain-120_test.parquet,
    results/steps/distilbert--distilgpt2@main+pretrained/suite-left-plain-50_test.parquet,
    results/steps/distilbert--distilgpt2@main+pretrained/suite-lists-plain-600_test.parquet,
    results/steps/distilbert--distilgpt2@main+pretrained/suite-recall-plain-150_test.parquet,
    results/steps/gpt2-large@main+pretrained/suite-agreement-plain-35_test.parquet,
    results/steps/gpt2-medium@main+pretrained/suite-agreement-plain-70_test.parquet,
    results/steps/gpt2-medium@main+pretrained/suite-recall-plain-120_test.parquet,
    results/steps/gpt2@main+pretrained/suite-agreement-plain-100_test.parquet, results/steps/gpt2@main+pretrained/suite-assignments-plain-50_test.parquet,
    results/steps/gpt2@main+pretrained/suite-brackets-plain-50_test.parquet, results/steps/gpt2@main+pretrained/suite-facts-plain-120_test.parquet,
    results/steps/gpt2@main+pretrained/suite-left-plain-150_test.parquet, results/steps/gpt2@main+pretrained/suite-lists-plain-300_test.parquet,
    results/steps/gpt2@main+pretrained/suite-recall-plain-200_test.parquet, results/steps/pythia-160m-deduped@main+pretrained/suite-agreement-plain-400_test.parquet,
    results/steps/pythia-160m-deduped@main+pretrained/suite-assignments-plain-50_test.parquet,
    results/steps/pythia-160m-deduped@main+pretrained/suite-brackets-plain-500_test.parquet,
    results/steps/pythia-160m-deduped@main+pretrained/suite-facts-plain-120_test.parquet,
    results/steps/pythia-160m-deduped@main+pretrained/suite-left-plain-250_test.parquet,
    results/steps/pythia-160m-deduped@main+pretrained/suite-lists-plain-200_test.parquet,
    results/steps/pythia-160m-deduped@main+pretrained/suite-recall-plain-300_test.parquet]
  config:
    preset: survey
    seed: 1
    models: [distilbert/distilgpt2, gpt2, gpt2-medium, gpt2-large, pythia-160m-deduped]
    survey:
      tasks:
      - task: agreement
        per_level: 100
        models: [distilbert/distilgpt2, gpt2]
      - task: agreement
        per_level: 70
        models: [gpt2-medium]
      - task: agreement
        per_level: 35
        models: [gpt2-large]
      - task: agreement
        per_level: 400
        models: [pythia-160m-deduped]
      - task: recall
        per_level: 150
        models: [distilbert/distilgpt2]
      - task: recall
        per_level: 200
        models: [gpt2]
      - task: recall
        per_level: 120
        models: [gpt2-medium]
      - task: recall
        per_level: 300
        models: [pythia-160m-deduped]
      - task: lists
        per_level: 600
        models: [distilbert/distilgpt2]
      - task: lists
        per_level: 300
        models: [gpt2]
      - task: lists
        per_level: 200
        models: [pythia-160m-deduped]
      - task: facts
        per_level: 120
        models: [distilbert/distilgpt2, gpt2, pythia-160m-deduped]
      - task: brackets
        per_level: 50
        models: [distilbert/distilgpt2, gpt2]
      - task: brackets
        per_level: 500
        models: [pythia-160m-deduped]
      - task: left
        per_level: 50
        models: [distilbert/distilgpt2]
      - task: left
        per_level: 150
        models: [gpt2]
      - task: left
        per_level: 250
        models: [pythia-160m-deduped]
      - task: assignments
        per_level: 50
        models: [distilbert/distilgpt2, gpt2, pythia-160m-deduped]
    plots:
      formats: [png]
      dpi: 130
repeats:
  commit: 77a042a344907cdca91d48ee99d7659807cc450f
  uncommitted_changes: false
  models: {distilbert/distilgpt2: 2290a62682d06624634c1f46a6ad5be0f47f38aa, gpt2: 607a30d783dfa663caf39e06633721c8d4cfcd7e,
    pythia-160m-deduped: 582159a2dfe3e712a8d47ae83dec95ae3bde8e7e}
  packages: {hopdepth: 0.1.0, torch: 2.13.0+cpu, transformers: 5.27.1, peft: 0.22.0,
    trl: 1.20.0, nnsight: 0.8.1, numpy: 2.4.6, pandas: 3.1.2}
  results: [results/steps/distilbert--distilgpt2@main+pretrained/suite-agreement-reworded-100_test.parquet,
    results/steps/gpt2@main+pretrained/suite-agreement-reworded-100_test.parquet,
    results/steps/gpt2@main+pretrained/suite-brackets-reworded-50_test.parquet, results/steps/gpt2@main+pretrained/suite-left-reworded-150_test.parquet,
    results/steps/pythia-160m-deduped@main+pretrained/suite-brackets-reworded-500_test.parquet,
    results/steps/pythia-160m-deduped@main+pretrained/suite-facts-reworded-120_test.parquet]
  config:
    models: [distilbert/distilgpt2@main, openai-community/gpt2@main, EleutherAI/pythia-160m-deduped@main]
    seed: 2
    survey:
      tasks:
      - models: [distilbert/distilgpt2@main]
        per_level: 100
        task: agreement-reworded
      - models: [openai-community/gpt2@main]
        per_level: 100
        task: agreement-reworded
      - models: [openai-community/gpt2@main]
        per_level: 50
        task: brackets-reworded
      - models: [openai-community/gpt2@main]
        per_level: 150
        task: left-reworded
      - models: [EleutherAI/pythia-160m-deduped@main]
        per_level: 120
        task: facts-reworded
      - models: [EleutherAI/pythia-160m-deduped@main]
        per_level: 500
        task: brackets-reworded
