rule lens:
    input:
        unpack(variant_files),
        stories="results/stories/{stories}.jsonl",
    output:
        lens="results/lens/{variant}/{stories}.parquet",
        residual="results/residual/{variant}/{stories}.parquet",
    log:
        "results/logs/lens/{variant}/{stories}.log",
    priority: 1
    conda:
        "../envs/models.yaml"
    threads: threads_for("lens")
    resources:
        **resources_for("lens"),
    params:
        settings=STUDY.analysis_settings(),
        code=code_digest("run_lens", "models"),
    script:
        "../workflow/scripts/run_lens.py"


rule patching:
    input:
        unpack(variant_files),
        pairs="results/pairs/{stories}.jsonl",
    output:
        curves="results/patching/{variant}/{stories}.parquet",
        flips="results/flips/{variant}/{stories}.parquet",
    log:
        "results/logs/patching/{variant}/{stories}.log",
    priority: 1
    conda:
        "../envs/models.yaml"
    threads: threads_for("patching")
    resources:
        **resources_for("patching"),
    params:
        settings=STUDY.analysis_settings("patching", "pairs", "engine"),
        code=code_digest("run_patching", "models"),
    script:
        "../workflow/scripts/run_patching.py"


rule examples:
    input:
        unpack(variant_files),
        pairs="results/pairs/{stories}.jsonl",
    output:
        patching_grid="results/patching_grid/{variant}/{stories}.parquet",
        lens_grid="results/lens_grid/{variant}/{stories}.parquet",
        attention="results/attention/{variant}/{stories}.parquet",
    log:
        "results/logs/examples/{variant}/{stories}.log",
    priority: 1
    conda:
        "../envs/models.yaml"
    threads: threads_for("examples")
    resources:
        **resources_for("examples"),
    params:
        settings=STUDY.analysis_settings("patching", "engine"),
        code=code_digest("run_examples", "models"),
    script:
        "../workflow/scripts/run_examples.py"


rule skipping:
    input:
        unpack(variant_files),
        stories="results/stories/{stories}.jsonl",
    output:
        "results/skipping/{variant}/{stories}.parquet",
    log:
        "results/logs/skipping/{variant}/{stories}.log",
    priority: 1
    conda:
        "../envs/models.yaml"
    threads: threads_for("skipping")
    resources:
        **resources_for("skipping"),
    params:
        settings=STUDY.analysis_settings(),
        code=code_digest("run_skipping", "models"),
    script:
        "../workflow/scripts/run_skipping.py"


rule perplexity:
    input:
        unpack(variant_files),
        corpus="results/corpus.json",
    output:
        "results/perplexity/{variant}.parquet",
    log:
        "results/logs/perplexity/{variant}.log",
    priority: 1
    conda:
        "../envs/models.yaml"
    threads: threads_for("perplexity")
    resources:
        **resources_for("perplexity"),
    params:
        settings=STUDY.analysis_settings("perplexity", "window", "stride", "stop_above"),
        code=code_digest("run_perplexity", "models"),
    script:
        "../workflow/scripts/run_perplexity.py"
