rule tune:
    """Choose each method's λ or cut on one spectrum's tuning pool."""
    input:
        pools="<results>/pools/{spectrum}",
    output:
        tuned="<results>/tuned/{spectrum}.parquet",
    log:
        "<logs>/tune/{spectrum}.log",
    benchmark:
        "<benchmarks>/tune/{spectrum}.tsv"
    conda:
        CPU
    resources:
        **request(tuning_cost),
    params:
        **stage("tune", methods=study.methods, tuning=study.tuning),
    shell:
        RUN_STAGE


rule bootstrap:
    """Fit a share of one spectrum's replicates, with every method."""
    input:
        tuned="<results>/tuned/{spectrum}.parquet",
        pools="<results>/pools/{spectrum}",
    output:
        replicates="<results>/replicates/{spectrum}-{share}.parquet",
    log:
        "<logs>/bootstrap/{spectrum}-{share}.log",
    benchmark:
        "<benchmarks>/bootstrap/{spectrum}-{share}.tsv"
    conda:
        CPU
    resources:
        **request(bootstrap_cost),
    params:
        **stage(
            "bootstrap",
            seed=study.seed,
            spectrum=lambda w: SPECTRA[w.spectrum].name,
            index=lambda w: int(w.share),
            bootstrap=study.bootstrap,
        ),
    shell:
        RUN_STAGE
