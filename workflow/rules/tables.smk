# Kernel densities, azimuthal moments and unfoldings; each entry is one job.


rule densities:
    input:
        jobs.target("densities"),


rule moments:
    input:
        jobs.target("moments"),


rule unfoldings:
    input:
        jobs.target("unfoldings"),


rule kde:
    """Estimate a kernel density."""
    input:
        jobs.inputs("kde"),
    output:
        report(
            directory("<results>/kde/{name}"),
            patterns=["{figure}.png"],
            caption="../report/tables/density.rst",
            category="Densities",
            subcategory="{name}",
        ),
    log:
        "<logs>/kde/{name}.log",
    benchmark:
        "<benchmarks>/kde/{name}.tsv"
    conda:
        CPU
    threads: jobs.threads("kde")
    resources:
        **jobs.resources("kde"),
    shell:
        jobs.command


rule harmonics:
    """Measure azimuthal moments."""
    input:
        jobs.inputs("harmonics"),
    output:
        report(
            directory("<results>/harmonics/{name}"),
            patterns=["{figure}.png"],
            caption="../report/tables/moments.rst",
            category="Moments",
            subcategory="{name}",
        ),
    log:
        "<logs>/harmonics/{name}.log",
    benchmark:
        "<benchmarks>/harmonics/{name}.tsv"
    conda:
        CPU
    threads: jobs.threads("harmonics")
    resources:
        **jobs.resources("harmonics"),
    shell:
        jobs.command


rule unfold:
    """Unfold yields and moments."""
    input:
        jobs.inputs("unfold"),
    output:
        report(
            directory("<results>/unfold/{name}"),
            patterns=["{figure}.png"],
            caption="../report/tables/unfolding.rst",
            category="Unfoldings",
            subcategory="{name}",
        ),
    log:
        "<logs>/unfold/{name}.log",
    benchmark:
        "<benchmarks>/unfold/{name}.tsv"
    conda:
        CPU
    threads: jobs.threads("unfold")
    resources:
        **jobs.resources("unfold"),
    shell:
        jobs.command


rule target_example:
    """Fit an asymmetry on a simulated polarized target."""
    input:
        jobs.inputs("target_example"),
    output:
        report(
            directory("<results>/target"),
            patterns=["{figure}.png"],
            caption="../report/tables/target.rst",
            category="Polarized target",
        ),
    log:
        "<logs>/target_example.log",
    benchmark:
        "<benchmarks>/target_example.tsv"
    conda:
        CPU
    threads: jobs.threads("target_example")
    resources:
        **jobs.resources("target_example"),
    shell:
        jobs.command


rule simulate_spectrometer:
    """Simulate the toy spectrometer."""
    input:
        jobs.inputs("simulate_spectrometer"),
    output:
        "<results>/simulated/simulation.parquet",
        "<results>/simulated/data.parquet",
    log:
        "<logs>/simulate_spectrometer.log",
    benchmark:
        "<benchmarks>/simulate_spectrometer.tsv"
    conda:
        CPU
    threads: jobs.threads("simulate_spectrometer")
    resources:
        **jobs.resources("simulate_spectrometer"),
    shell:
        jobs.command


rule unfold_spectrometer:
    """Unfold the toy spectrometer, and compare with its truth."""
    input:
        jobs.inputs("unfold_spectrometer"),
    output:
        report(
            directory("<results>/spectrometer"),
            patterns=["{figure}.png"],
            caption="../report/tables/unfolding.rst",
            category="Spectrometer",
        ),
    log:
        "<logs>/unfold_spectrometer.log",
    benchmark:
        "<benchmarks>/unfold_spectrometer.tsv"
    conda:
        CPU
    threads: jobs.threads("unfold_spectrometer")
    resources:
        **jobs.resources("unfold_spectrometer"),
    shell:
        jobs.command
