# Each description completes the sentence "KEY is VALUE, but must be …".
$schema: https://json-schema.org/draft/2020-12/schema
$defs:
  count: &count {type: integer, minimum: 1, description: a whole number of 1 or more}
  natural: &natural {type: integer, minimum: 0, description: a whole number of 0 or more}
  switch: &switch {type: boolean, description: true or false}
  hops: &hops
    type: array
    items: {type: integer, minimum: 2, maximum: 15}
    minItems: 1
    uniqueItems: true
    description: "a list of different hop counts from 2 to 15, such as [3, 5]"
  some_models: &some_models
    anyOf: [{enum: [first, all]}, {type: array, items: {type: string}}]
    description: "first, all, or a list out of `models`, such as [gpt2]"

type: object
additionalProperties: false
properties:
  seed: {<<: *natural, maximum: 4294967295, description: a whole number from 0 to 4294967295}
  models:
    type: array
    items: {type: string, minLength: 1}
    minItems: 1
    description: "a list of catalogue names, Hub ids or folders, such as [gpt2]"
  stand_ins: *switch
  task:
    type: object
    additionalProperties: false
    properties:
      file: &path {type: [string, "null"], minLength: 1, description: "null or the path of a CSV, TSV, JSONL or Parquet file"}
      train_file: *path
      train_share: {type: number, minimum: 0, exclusiveMaximum: 1, description: "0 or more, and less than 1"}
      candidates:
        type: [array, "null"]
        items: {type: string, minLength: 1}
        minItems: 2
        uniqueItems: true
        description: "null or a list of different answers, such as [red, blue], with quotes around 'yes' and 'no'"
  stories:
    type: object
    additionalProperties: false
    properties:
      hops: *hops
      long_hops: {<<: *hops, minItems: 0}
      per_hop: *count
      shuffle: *switch
  finetune:
    type: object
    additionalProperties: false
    properties:
      models: *some_models
      regimes:
        type: array
        items: {enum: [lora, full]}
        uniqueItems: true
        description: "a list out of [lora, full]"
      train_on:
        type: array
        items: {enum: [clutrr, strict, matched, entailed, binding]}
        minItems: 1
        uniqueItems: true
        description: "a list out of [clutrr, strict, matched, entailed, binding]"
      seeds:
        type: [array, "null"]
        items: {type: integer, minimum: 0, maximum: 4294967295}
        minItems: 1
        uniqueItems: true
        description: "null or a list of different whole numbers, such as [0, 1, 2]"
      analyse_epochs:
        type: array
        items: {type: integer, minimum: 1}
        uniqueItems: true
        description: "a list of different epochs from 1 up, such as [1, 5, 10]"
      max_hops: *hops
      leave_out:
        type: array
        items:
          type: object
          additionalProperties: false
          minProperties: 1
          properties: {model: {type: string}, regime: {enum: [lora, full]}, max_hops: {type: integer}}
        description: "a list of mappings with any of model, regime and max_hops, such as [{model: gpt2, regime: full}]"
      examples: *count
      epochs: *count
      learning_rate: {type: number, exclusiveMinimum: 0, description: a number above 0}
      batch_size: *count
      warmup_steps: *natural
      max_length: *count
      lora_rank: *count
      lora_alpha: *count
      lora_dropout: {type: number, minimum: 0, exclusiveMaximum: 1, description: "0 or more, and less than 1"}
  patching:
    type: object
    additionalProperties: false
    properties:
      models: *some_models
      kinds:
        type: array
        items: {enum: [siblings, mixed, binding]}
        uniqueItems: true
        description: "a list out of [siblings, mixed, binding]"
      hops: *hops
      pairs: *count
      candidates: *count
      engine: {enum: [fast, nnsight], description: fast or nnsight}
  depth:
    type: object
    additionalProperties: false
    properties:
      controls:
        type: array
        items: {enum: [strict, matched, entailed, binding]}
        uniqueItems: true
        description: "a list out of [strict, matched, entailed, binding]"
      hops: *hops
      per_hop: *count
      skipping: *switch
      plausible: &share {type: number, exclusiveMinimum: 0, exclusiveMaximum: 1, description: a number between 0 and 1}
      margin: *share
  perplexity:
    type: object
    additionalProperties: false
    properties:
      models: *some_models
      corpus: {type: string, minLength: 1, description: "wikitext2, sample or the path of a text file"}
      window: {type: [integer, "null"], minimum: 2, description: null or a whole number of 2 or more}
      stride: &count_or_null {type: [integer, "null"], minimum: 1, description: null or a whole number of 1 or more}
      stop_above: {type: [number, "null"], exclusiveMinimum: 1, description: null or a number above 1}
  plots:
    type: object
    additionalProperties: false
    properties:
      formats:
        type: array
        items: {enum: [png, pdf, svg]}
        minItems: 1
        uniqueItems: true
        description: "a list out of [png, pdf, svg]"
      dpi: {type: integer, minimum: 50, maximum: 600, description: a whole number from 50 to 600}
      selection: {enum: [all, paper], description: all or paper}
  compute:
    type: object
    additionalProperties: false
    properties:
      dtype: {enum: [float32, bfloat16], description: float32 or bfloat16}
      allow_pickle: *switch
      memory_mb: *count_or_null
      checkpoint_seconds: *natural
      check_memory: *switch
  cluster:
    type: object
    additionalProperties: false
    properties:
      threads: *count
      max_hours: {type: number, exclusiveMinimum: 0, description: a number above 0}
      gpus:
        type: array
        items:
          type: object
          additionalProperties: false
          required: [memory_gb]
          properties:
            memory_gb: {type: number, exclusiveMinimum: 0}
            partition: {type: string}
            model: {type: string}
        description: "a list such as [{memory_gb: 40, partition: gpu, model: a100}], of which memory_gb is required"
