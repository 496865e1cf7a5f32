rule example:
    """Write a worked example's data."""
    output:
        output="<results>/data/{data}.npz",
    log:
        "<logs>/example/{data}.log",
    benchmark:
        "<benchmarks>/example/{data}.tsv"
    conda:
        CPU
    resources:
        **request(COST),
    params:
        **stage(
            "general.example",
            example=study.example.name,
            seed=study.seed,
            name=lambda w: w.data,
            count=lambda w: DATA[w.data].count if DATA[w.data] else study.example.labelled,
            truth=lambda w: DATA[w.data] and DATA[w.data].truth,
        ),
    shell:
        RUN_STAGE
