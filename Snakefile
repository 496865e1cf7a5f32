# densemble's workflow. Its configuration is config.yaml, under any --configfile and --config.


include: "workflow/rules/common.smk"


report: f"workflow/report/{study.study}.rst"


include: f"workflow/rules/{study.study}.smk"


rule all:
    default_target: True
    input:
        RESULTS,
