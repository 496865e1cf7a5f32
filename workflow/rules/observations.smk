# reconstruct (one job a file) → measure (one job an observation) → observations


rule event_lists:
    """Event lists and responses for ixpeobssim and XSPEC."""
    input:
        jobs.target("event_lists"),


rule level1_copies:
    """Level-1 files with the network's angles, for HEASoft."""
    input:
        jobs.target("level1_copies"),


rule reconstruct:
    """Reconstruct one track file."""
    input:
        jobs.inputs("reconstruct"),
    output:
        "<results>/events/{name}.parquet",
    log:
        "<logs>/reconstruct/{name}.log",
    benchmark:
        "<benchmarks>/reconstruct/{name}.tsv"
    conda:
        GPU
    threads: jobs.threads("reconstruct")
    resources:
        **jobs.resources("reconstruct"),
    shell:
        jobs.command


rule measure:
    """Measure one observation, and write its page."""
    input:
        jobs.inputs("measure"),
    output:
        "<results>/observations/{name}.json",
        report(
            "<results>/observations/{name}.html",
            caption="../report/observation.rst",
            category="Observations",
            labels={"observation": "{name}"},
        ),
    log:
        "<logs>/measure/{name}.log",
    benchmark:
        "<benchmarks>/measure/{name}.tsv"
    conda:
        CPU
    threads: jobs.threads("measure")
    resources:
        **jobs.resources("measure"),
    shell:
        jobs.command


rule observations:
    """Tabulate all observations."""
    input:
        jobs.inputs("observations"),
    output:
        report("<results>/observations.csv", caption="../report/observations-table.rst", category="Table"),
    log:
        "<logs>/observations.log",
    benchmark:
        "<benchmarks>/observations.tsv"
    localrule: True
    conda:
        CPU
    threads: jobs.threads("observations")
    resources:
        **jobs.resources("observations"),
    shell:
        jobs.command


rule export_events:
    """Write one observation's event lists and responses."""
    input:
        jobs.inputs("export_events"),
    output:
        directory("<results>/event-lists/{name}"),
    log:
        "<logs>/export_events/{name}.log",
    benchmark:
        "<benchmarks>/export_events/{name}.tsv"
    conda:
        CPU
    threads: jobs.threads("export_events")
    resources:
        **jobs.resources("export_events"),
    shell:
        jobs.command


rule export_level1:
    """Copy one Level-1 file with DETPHI2 and W_NN."""
    input:
        jobs.inputs("export_level1"),
    output:
        "<results>/level1/{name}.fits",
    log:
        "<logs>/export_level1/{name}.log",
    benchmark:
        "<benchmarks>/export_level1/{name}.tsv"
    conda:
        CPU
    threads: jobs.threads("export_level1")
    resources:
        **jobs.resources("export_level1"),
    shell:
        jobs.command
