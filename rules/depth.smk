DEPTH_SOURCES = questions.depth_sources(STUDY)
OBSERVED = questions.observation_plans(STUDY)


rule verdicts:
    input:
        questions.files_named(DEPTH_SOURCES),
    output:
        depths="results/depth/depths.parquet",
        slopes="results/depth/slopes.parquet",
        verdicts="results/depth/verdicts.parquet",
        slopes_csv=report("results/tables/slopes.csv", category="Tables"),
        verdicts_csv=report("results/tables/verdicts.csv", category="Tables"),
    log:
        "results/logs/verdicts.log",
    conda:
        "../envs/tables.yaml"
    resources:
        mem_mb=light_memory,
        runtime=lambda wildcards, attempt: (15 + len(DEPTH_SOURCES) // 10) * attempt,
    params:
        settings=STUDY.depth_settings("plausible", "margin", sources=DEPTH_SOURCES),
        code=code_digest("write_verdicts", "tables"),
    script:
        "../workflow/scripts/write_verdicts.py"


rule observations:
    input:
        questions.files_named(OBSERVED),
        verdicts=rules.verdicts.output.verdicts,
    output:
        summary=report("results/tables/observations.csv", category="Tables"),
        checks=report("results/tables/observation_checks.csv", category="Tables"),
    log:
        "results/logs/observations.log",
    conda:
        "../envs/tables.yaml"
    resources:
        mem_mb=light_memory,
        runtime=light_runtime,
    params:
        settings=STUDY.depth_settings("plausible", plans=OBSERVED),
        code=code_digest("write_observations", "tables"),
    script:
        "../workflow/scripts/write_observations.py"
