TABLE2_ROWS = summaries.table2_rows(STUDY)


rule figure:
    input:
        lambda wildcards: summaries.files_read(FIGURES[wildcards.figure]),
    output:
        data="results/figures/{figure}.csv",
        images=expand(
            "results/figures/{{figure}}.{format}", format=config["plots"]["formats"]
        ),
    log:
        "results/logs/figure/{figure}.log",
    params:
        settings=lambda wildcards: {
            "spec": FIGURES[wildcards.figure],
            "dpi": config["plots"]["dpi"],
        },
        code=lambda wildcards: code_digest(
            "draw_figure",
            "tables",
            f"hopdepth.plots.{FIGURES[wildcards.figure]['kind']}",
        ),
    conda:
        "../envs/tables.yaml"
    script:
        "../workflow/scripts/draw_figure.py"


rule table1:
    input:
        expand("results/models/{model}.json", model=STUDY.models),
    output:
        "results/tables/table1.csv",
    log:
        "results/logs/table1.log",
    params:
        settings={"catalogue": list(map(asdict, catalogue().values()))},
        code=code_digest("write_table1", "tables"),
    conda:
        "../envs/tables.yaml"
    script:
        "../workflow/scripts/write_table1.py"


rule table2:
    input:
        [row[key] for row in TABLE2_ROWS for key in ("lens", "text") if row[key]],
    output:
        overall="results/tables/table2.csv",
        by_hops="results/tables/answers_by_hops.csv",
    log:
        "results/logs/table2.log",
    params:
        settings={"rows": TABLE2_ROWS},
        code=code_digest("write_table2", "tables"),
    conda:
        "../envs/tables.yaml"
    script:
        "../workflow/scripts/write_table2.py"
