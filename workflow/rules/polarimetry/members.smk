rule train:
    """Train one member, on one GPU. It resumes from its checkpoint after an interruption."""
    input:
        jobs.inputs("train"),
    output:
        directory("<results>/members/{name}"),
    log:
        "<logs>/train/{name}.log",
    benchmark:
        "<benchmarks>/train/{name}.tsv"
    conda:
        GPU
    threads: jobs.threads("train")
    resources:
        **jobs.resources("train"),
    shell:
        jobs.command


rule predict:
    """Apply a member, or a few, to one spectrum's pools."""
    input:
        jobs.inputs("predict"),
    output:
        directory("<results>/predictions/{name}"),
    log:
        "<logs>/predict/{name}.log",
    benchmark:
        "<benchmarks>/predict/{name}.tsv"
    conda:
        GPU
    threads: jobs.threads("predict")
    resources:
        **jobs.resources("predict"),
    shell:
        jobs.command


rule gather:
    """Combine the members' predictions into each ensemble's angles and uncertainties."""
    input:
        jobs.inputs("gather"),
    output:
        directory("<results>/pools/{name}"),
    log:
        "<logs>/gather/{name}.log",
    benchmark:
        "<benchmarks>/gather/{name}.tsv"
    conda:
        CPU
    threads: jobs.threads("gather")
    resources:
        **jobs.resources("gather"),
    shell:
        jobs.command
