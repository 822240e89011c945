# Downloads are local rules, so that a cluster's compute nodes can be offline.


rule fetch:
    output:
        "results/models/{model}.json",
    log:
        "results/logs/fetch/{model}.log",
    wildcard_constraints:
        model=rf"(?!.*@stand-in\.){naming.MODEL}",
    params:
        settings=lambda wildcards: STUDY.fetch_settings(wildcards.model),
        code=code_digest("fetch_model", "tables"),
    localrule: True
    priority: 3
    conda:
        "../envs/tables.yaml"
    script:
        "../workflow/scripts/fetch_model.py"


rule stand_in:
    output:
        manifest="results/models/{model}.json",
        folder=directory("results/models/{model}"),
    log:
        "results/logs/stand_in/{model}.log",
    wildcard_constraints:
        model=r"[^/+@]+@stand-in",
    params:
        settings=lambda wildcards: STUDY.stand_in_settings(wildcards.model),
        code=code_digest("make_stand_in", "models"),
    priority: 3
    conda:
        "../envs/models.yaml"
    script:
        "../workflow/scripts/make_stand_in.py"


rule corpus:
    output:
        "results/corpus.json",
    log:
        "results/logs/corpus.log",
    params:
        settings=STUDY.corpus_settings(),
        code=code_digest("fetch_corpus", "tables"),
    localrule: True
    priority: 3
    conda:
        "../envs/tables.yaml"
    script:
        "../workflow/scripts/fetch_corpus.py"
