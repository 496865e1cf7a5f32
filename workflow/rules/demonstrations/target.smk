rule target_example:
    """Fit an asymmetry on a simulated polarized target."""
    output:
        output=report(
            directory("<results>/target"),
            patterns=["{figure}.png"],
            caption="../../report/tables/target.rst",
            category="Polarized target",
        ),
    log:
        "<logs>/target_example.log",
    benchmark:
        "<benchmarks>/target_example.tsv"
    conda:
        CPU
    resources:
        **request(),
    params:
        **stage("demonstrations.target_example", seed=study.seed, settings=study.target),
    shell:
        RUN_STAGE
