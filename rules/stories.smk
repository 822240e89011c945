# Each of these takes a second, which is less than a cluster takes to queue it.


rule stories:
    output:
        "results/stories/{stories}.jsonl",
    log:
        "results/logs/stories/{stories}.log",
    wildcard_constraints:
        stories=r"family-clutrr-named-(test|long|train2to\d+)",
    priority: 3
    localrule: True
    conda:
        "../envs/tables.yaml"
    params:
        settings=lambda wildcards: STUDY.story_settings(wildcards.stories),
        code=code_digest("write_stories", "tables"),
    script:
        "../workflow/scripts/write_stories.py"


rule control_stories:
    output:
        "results/stories/{stories}.jsonl",
    log:
        "results/logs/stories/{stories}.log",
    wildcard_constraints:
        stories=r"(family-(strict|matched|entailed)-named|binding-chains-letters)-(test|train2to\d+)",
    priority: 3
    localrule: True
    conda:
        "../envs/tables.yaml"
    params:
        settings=lambda wildcards: STUDY.story_settings(wildcards.stories),
        code=code_digest("write_control_stories", "tables"),
    script:
        "../workflow/scripts/write_control_stories.py"


rule pairs:
    output:
        "results/pairs/{stories}.jsonl",
    log:
        "results/logs/pairs/{stories}.log",
    wildcard_constraints:
        stories="family-clutrr-named-(siblings|mixed)|binding-chains-letters-pairs",
    localrule: True
    conda:
        "../envs/tables.yaml"
    params:
        settings=lambda wildcards: STUDY.pair_settings(wildcards.stories),
        code=code_digest("write_pairs", "tables"),
    script:
        "../workflow/scripts/write_pairs.py"


rule anonymise:
    input:
        "results/{records}/family-{style}-named-{split}.jsonl",
    output:
        r"results/{records,stories|pairs}/family-{style,\w+}-anonymous-{split,\w+}.jsonl",
    log:
        "results/logs/anonymise/{records}-{style}-{split}.log",
    priority: 3
    localrule: True
    conda:
        "../envs/tables.yaml"
    params:
        settings={"seed": config["seed"]},
        code=code_digest("rename_people", "tables"),
    script:
        "../workflow/scripts/rename_people.py"


rule own_records:
    output:
        r"results/{records,stories|pairs}/own-file-verbatim-{split,\w+}.jsonl",
    log:
        "results/logs/own_records/{records}-{split}.log",
    priority: 3
    localrule: True
    conda:
        "../envs/tables.yaml"
    params:
        settings=own_records,
        code=code_digest("import_task", "tables"),
    script:
        "../workflow/scripts/import_task.py"


rule audit:
    input:
        stories="results/stories/{stories}.jsonl",
    output:
        "results/audit/{stories}.parquet",
    log:
        "results/logs/audit/{stories}.log",
    localrule: True
    conda:
        "../envs/tables.yaml"
    params:
        settings={},
        code=code_digest("audit_stories", "tables"),
    script:
        "../workflow/scripts/audit_stories.py"
