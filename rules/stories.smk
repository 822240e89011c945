rule stories:
    output:
        r"results/stories/family-clutrr-named-{split,test|long|train2to\d+}.jsonl",
    log:
        "results/logs/stories/{split}.log",
    params:
        settings=lambda wildcards: STUDY.story_settings(wildcards.split),
        code=code_digest("write_stories", "tables"),
    priority: 3
    conda:
        "../envs/tables.yaml"
    script:
        "../workflow/scripts/write_stories.py"


rule pairs:
    output:
        "results/pairs/family-clutrr-named-{kind,siblings|mixed}.jsonl",
    log:
        "results/logs/pairs/{kind}.log",
    params:
        settings=lambda wildcards: STUDY.pair_settings(wildcards.kind),
        code=code_digest("write_pairs", "tables"),
    conda:
        "../envs/tables.yaml"
    script:
        "../workflow/scripts/write_pairs.py"


rule anonymise:
    input:
        "results/{records}/family-clutrr-named-{split}.jsonl",
    output:
        r"results/{records,stories|pairs}/family-clutrr-anonymous-{split,\w+}.jsonl",
    log:
        "results/logs/anonymise/{records}-{split}.log",
    params:
        settings={"seed": config["seed"]},
        code=code_digest("rename_people", "tables"),
    priority: 3
    conda:
        "../envs/tables.yaml"
    script:
        "../workflow/scripts/rename_people.py"
