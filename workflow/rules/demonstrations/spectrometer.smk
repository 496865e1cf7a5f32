toy = study.spectrometer
TOY_COST = Cost(5 + toy.generated / 1e6, 800 + toy.generated / 5000)


rule simulate_spectrometer:
    """Simulate the toy spectrometer."""
    output:
        simulation="<results>/simulated/simulation.parquet",
        data="<results>/simulated/data.parquet",
    log:
        "<logs>/simulate_spectrometer.log",
    benchmark:
        "<benchmarks>/simulate_spectrometer.tsv"
    conda:
        CPU
    threads: 2
    resources:
        **request(TOY_COST),
    params:
        **stage(
            "demonstrations.simulate_spectrometer",
            seed=study.seed,
            generated=toy.generated,
            luminosity_ratio=toy.luminosity_ratio,
        ),
    shell:
        RUN_STAGE


rule unfold_spectrometer:
    """Unfold the toy spectrometer, and compare with its truth."""
    input:
        simulation="<results>/simulated/simulation.parquet",
        data="<results>/simulated/data.parquet",
    output:
        output=report(
            directory("<results>/spectrometer"),
            patterns=["{figure}.png"],
            caption="../../report/tables/unfolding.rst",
            category="Spectrometer",
        ),
    log:
        "<logs>/unfold_spectrometer.log",
    benchmark:
        "<benchmarks>/unfold_spectrometer.tsv"
    conda:
        CPU
    threads: 2
    resources:
        **request(TOY_COST),
    params:
        **stage(
            "demonstrations.unfold_spectrometer",
            unfolding=toy.unfolding,
            generated=toy.generated,
            luminosity_ratio=toy.luminosity_ratio,
        ),
    shell:
        RUN_STAGE
