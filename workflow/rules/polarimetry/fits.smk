rule tune:
    """Choose each method's λ or cut on one spectrum's tuning pool."""
    input:
        jobs.inputs("tune"),
    output:
        "<results>/tuned/{name}.parquet",
    log:
        "<logs>/tune/{name}.log",
    benchmark:
        "<benchmarks>/tune/{name}.tsv"
    conda:
        CPU
    threads: jobs.threads("tune")
    resources:
        **jobs.resources("tune"),
    shell:
        jobs.command


rule bootstrap:
    """Fit a share of one spectrum's replicates, with every method."""
    input:
        jobs.inputs("bootstrap"),
    output:
        "<results>/replicates/{name}.parquet",
    log:
        "<logs>/bootstrap/{name}.log",
    benchmark:
        "<benchmarks>/bootstrap/{name}.tsv"
    conda:
        CPU
    threads: jobs.threads("bootstrap")
    resources:
        **jobs.resources("bootstrap"),
    shell:
        jobs.command
