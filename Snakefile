# densemble's workflow. Its configuration is config.yaml, under any --configfile and --config.


include: "workflow/rules/common.smk"


report: f"workflow/report/{jobs.plan.study}.rst"


rule all:
    default_target: True
    input:
        jobs.target("all"),


include: f"workflow/rules/{jobs.plan.study}.smk"
