rule table:
    """Tabulate the figures of merit."""
    input:
        tuned=expand("<results>/tuned/{spectrum}.parquet", spectrum=SPECTRA),
        pools=expand("<results>/pools/{spectrum}", spectrum=SPECTRA),
        replicates=expand("<results>/replicates/{spectrum}-{share}.parquet", spectrum=SPECTRA, share=SHARES),
    output:
        parquet="<results>/table.parquet",
        markdown="<results>/table.md",
        csv=report("<results>/table.csv", caption="../../report/table.rst", category="Table"),
    log:
        "<logs>/table.log",
    benchmark:
        "<benchmarks>/table.tsv"
    localrule: True
    conda:
        CPU
    resources:
        **request(summary_cost),
    params:
        **stage("table", angles_deg=ANGLES_DEG),
    shell:
        RUN_STAGE


rule figures:
    """Draw the figures."""
    input:
        tuned=expand("<results>/tuned/{spectrum}.parquet", spectrum=SPECTRA),
        pools=expand("<results>/pools/{spectrum}", spectrum=SPECTRA),
        shards=[TESTS[spectrum].shards["polarized"][0] for spectrum in SPECTRA],
        members=member_folders(MEMBERS),
    output:
        **{
            name: report(
                f"<results>/figures/{name}.png",
                caption=f"../../report/figures/{name}.rst",
                category="Figures",
                labels={"figure": name},
            )
            for name in FIGURES
        },
    log:
        "<logs>/figures.log",
    benchmark:
        "<benchmarks>/figures.tsv"
    conda:
        CPU
    resources:
        **request(summary_cost),
    params:
        **stage("figures", angles_deg=ANGLES_DEG, figures=study.figures),
    shell:
        RUN_STAGE


rule ensemble_sizes:
    """Tabulate and draw the figure of merit against the number of members."""
    input:
        moments=expand("<results>/moments/{spectrum}", spectrum=SPECTRA),
        predictions=expand("<results>/predictions/{spectrum}+{member}", spectrum=SPECTRA, member=GROUPS),
    output:
        table="<results>/ensemble-sizes.csv",
        figure=report(
            "<results>/figures/ensemble-sizes.png",
            caption="../../report/figures/ensemble-sizes.rst",
            category="Figures",
            labels={"figure": "ensemble sizes"},
        ),
    log:
        "<logs>/ensemble_sizes.log",
    benchmark:
        "<benchmarks>/ensemble_sizes.tsv"
    conda:
        CPU
    resources:
        **request(costs.rows_cost(len(MEMBERS) * sum(map(test_events, SPECTRA)))),
    params:
        **stage(
            "ensemble_sizes",
            seed=study.seed,
            spectra=list(ANGLES_DEG),
            members=REGRESSORS,
            events=study.bootstrap.events,
        ),
    shell:
        RUN_STAGE
