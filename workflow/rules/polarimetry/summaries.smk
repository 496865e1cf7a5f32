from densemble.studies.polarimetry.comparison import FIGURES


rule table:
    """Tabulate the figures of merit."""
    input:
        jobs.inputs("table"),
    output:
        "<results>/table.parquet",
        "<results>/table.md",
        report("<results>/table.csv", caption="../../report/table.rst", category="Table"),
    log:
        "<logs>/table.log",
    benchmark:
        "<benchmarks>/table.tsv"
    localrule: True
    conda:
        CPU
    threads: jobs.threads("table")
    resources:
        **jobs.resources("table"),
    shell:
        jobs.command


rule figures:
    """Draw the figures."""
    input:
        jobs.inputs("figures"),
    output:
        [
            report(
                f"<results>/figures/{name}.png",
                caption=f"../../report/figures/{name}.rst",
                category="Figures",
                labels={"figure": name},
            )
            for name in FIGURES
        ],
    log:
        "<logs>/figures.log",
    benchmark:
        "<benchmarks>/figures.tsv"
    conda:
        CPU
    threads: jobs.threads("figures")
    resources:
        **jobs.resources("figures"),
    shell:
        jobs.command
