RECORDS = {
    "stories": "results/stories/{stories}.jsonl",
    "pairs": "results/pairs/{stories}.jsonl",
    "corpus": "results/corpus.json",
}

for analysis in analyses().values():
    stem = "{variant}" if analysis.reads == "corpus" else "{variant}/{stories}"

    rule:
        name:
            analysis.name
        input:
            unpack(variant_files),
            **{analysis.reads: RECORDS[analysis.reads]},
        output:
            [f"results/{table}/{stem}.parquet" for table in analysis.tables],
        log:
            f"results/logs/{analysis.name}/{stem}.log",
        priority: 1
        conda:
            "../envs/models.yaml"
        threads: threads_for(analysis.name)
        resources:
            **resources_for(analysis.name),
        params:
            settings=STUDY.analysis_settings(analysis),
            code=code_digest("run_analysis", "models", module_of(analysis.name)),
        script:
            "../workflow/scripts/run_analysis.py"
