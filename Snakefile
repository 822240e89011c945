from snakemake.utils import min_version

min_version("9.27")


configfile: f"{workflow.basedir}/config/config.yaml"


report: "workflow/report/workflow.rst"


include: "rules/common.smk"
include: "rules/stories.smk"
include: "rules/models.smk"
include: "rules/finetune.smk"
include: "rules/analyses.smk"
include: "rules/depth.smk"
include: "rules/summaries.smk"


rule figures:
    default_target: True
    input:
        expand(rules.figure.output, figure=OUTPUTS.figures),
        rules.report.output,


rule route:
    input:
        route_files,


onstart:
    prepare_cluster()


onsuccess:
    if any(job.rule.name == "report" for job in workflow.dag.jobs):
        about = {
            "stand_ins": STUDY.config.stand_ins,
            "surveyed": bool(STUDY.survey),
        }
        print(closing_words(**about), flush=True)


remake_doubtful_outputs()
