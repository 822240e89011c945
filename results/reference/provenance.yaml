commit: 31b022de9de8721b1cdb5d0d89a97e0fb1cdab7a
uncommitted_changes: false
models: {gpt2: 607a30d783dfa663caf39e06633721c8d4cfcd7e, pythia-160m-deduped: 582159a2dfe3e712a8d47ae83dec95ae3bde8e7e}
packages: {hopdepth: 0.1.0, torch: 2.13.0+cpu, transformers: 5.27.1, peft: 0.22.0,
  trl: 1.20.0, nnsight: 0.8.1, numpy: 2.4.6, pandas: 3.1.2}
