# The output is a set of links to results/checkpoints/, so Snakemake can delete it without losing a finetune.
rule finetune:
    input:
        unpack(base_files),
        stories=training_stories,
    output:
        directory("results/finetunes/{variant}"),
    log:
        "results/logs/finetune/{variant}.log",
    wildcard_constraints:
        variant=naming.FINETUNED,
    cache: "omit-software"
    priority: 2
    conda:
        "../envs/models.yaml"
    threads: threads_for("finetune")
    resources:
        **resources_for("finetune"),
    params:
        settings=lambda wildcards: plain(STUDY.order(Variant.parse(wildcards.variant))),
        # Snakemake's cache must not serve a user's task what learnt only its first tokens.
        code=f"training version {TRAINING_VERSION}" + ", whole" * bool(STUDY.own),
    script:
        "../workflow/scripts/run_finetune.py"
