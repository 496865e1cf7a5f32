"""densemble's workflow. The configuration is config.yaml, under any --configfile and --config."""


include: "workflow/rules/common.smk"


report: f"workflow/report/{jobs.plan.study}.rst"


rule all:
    input:
        jobs.target("all"),
    default_target: True


include: f"workflow/rules/{jobs.plan.study}.smk"
