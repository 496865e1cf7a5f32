# prepare → train → predict → gather → fit → table, figures

from densemble.studies.general.study import FIGURES


rule example:
    """Simulate a worked example's data."""
    input:
        jobs.inputs("example"),
    output:
        "<results>/simulated/{name}.npz",
    log:
        "<logs>/example/{name}.log",
    benchmark:
        "<benchmarks>/example/{name}.tsv"
    conda:
        CPU
    threads: jobs.threads("example")
    resources:
        **jobs.resources("example"),
    shell:
        jobs.command


rule prepare:
    """Check the examples, and store them in blocks."""
    input:
        jobs.inputs("prepare"),
    output:
        directory("<results>/examples/{name}"),
    log:
        "<logs>/prepare/{name}.log",
    benchmark:
        "<benchmarks>/prepare/{name}.tsv"
    conda:
        CPU
    threads: jobs.threads("prepare")
    resources:
        **jobs.resources("prepare"),
    shell:
        jobs.command


rule train:
    """Train one member. It resumes from its checkpoint after an interruption."""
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
    """Apply every member to a sample, or to the held-out examples."""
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
    """Choose the members, and join their posteriors."""
    input:
        jobs.inputs("gather"),
    output:
        directory("<results>/posteriors/{name}"),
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


rule fit:
    """Fit the density by each method, tune λ, and check closure."""
    input:
        jobs.inputs("fit"),
    output:
        directory("<results>/fits/{name}"),
    log:
        "<logs>/fit/{name}.log",
    benchmark:
        "<benchmarks>/fit/{name}.tsv"
    conda:
        CPU
    threads: jobs.threads("fit")
    resources:
        **jobs.resources("fit"),
    shell:
        jobs.command


rule figures:
    """Draw one sample's figures."""
    input:
        jobs.inputs("figures"),
    output:
        [
            report(
                f"<results>/figures/{{name}}/{figure}.png",
                caption=f"../report/general/{figure}.rst",
                category="Figures",
                labels={"sample": "{name}", "figure": figure},
            )
            for figure in FIGURES
        ],
    log:
        "<logs>/figures/{name}.log",
    benchmark:
        "<benchmarks>/figures/{name}.tsv"
    localrule: True
    conda:
        CPU
    threads: jobs.threads("figures")
    resources:
        **jobs.resources("figures"),
    shell:
        jobs.command


rule table:
    """Tabulate the parameters."""
    input:
        jobs.inputs("table"),
    output:
        "<results>/table.parquet",
        "<results>/table.md",
        report("<results>/table.csv", caption="../report/general/table.rst", category="Table"),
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
