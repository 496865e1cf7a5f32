# reconstruct (one job a file) → measure (one job an observation) → observations


include: "observations/common.smk"


RESULTS = ["<results>/observations.csv", *expand("<results>/observations/{name}.html", name=OBSERVATIONS)]


rule event_lists:
    """Event lists and responses for ixpeobssim and XSPEC."""
    input:
        expand("<results>/event-lists/{observation}", observation=OBSERVATIONS),


rule level1_copies:
    """Level-1 files with the network's angles, for HEASoft."""
    input:
        expand("<results>/level1/{tracks}.fits", tracks=LEVEL1),


rule reconstruct:
    """Reconstruct the rows of one track file that will be used."""
    input:
        lambda w: own_files(TRACKS[w.tracks].path, TRACKS[w.tracks].model, TRACKS[w.tracks].level2),
    output:
        output="<results>/events/{tracks}.parquet",
    log:
        "<logs>/reconstruct/{tracks}.log",
    benchmark:
        "<benchmarks>/reconstruct/{tracks}.tsv"
    conda:
        GPU
    threads: study.reconstruction_threads
    resources:
        **request(reconstruction_cost, gpu=study.gpus),
    params:
        **stage(
            "reconstruct",
            tracks=lambda w: TRACKS[w.tracks].path,
            model=lambda w: TRACKS[w.tracks].model,
            level2=lambda w: TRACKS[w.tracks].level2,
            particle_cuts=lambda w: TRACKS[w.tracks].particle_cuts,
            line=lambda w: TRACKS[w.tracks].line,
            on_board=lambda w: TRACKS[w.tracks].on_board,
            uses=lambda w: [] if TRACKS[w.tracks].model else [BUNDLED],
        ),
    shell:
        RUN_STAGE


rule measure:
    """Measure one observation, and write its page."""
    input:
        lambda w: own_files(event_files(w), analysis(w), OBSERVATIONS[w.observation].also_read),
    output:
        **({"map": "<results>/observations/{observation}_map.fits"} if MAPS else {}),
        result="<results>/observations/{observation}.json",
        page=report(
            "<results>/observations/{observation}.html",
            caption="../report/observation.rst",
            category="Observations",
            labels={"observation": "{observation}"},
        ),
    log:
        "<logs>/measure/{observation}.log",
    benchmark:
        "<benchmarks>/measure/{observation}.tsv"
    conda:
        CPU
    resources:
        **request(measurement_cost),
    params:
        **stage(
            "measure",
            title=lambda w: OBSERVATIONS[w.observation].name,
            files=event_files,
            analysis=analysis,
            uses=lambda w: [*bundled_model(w), PAGE_TEMPLATE],
        ),
    shell:
        RUN_STAGE


rule observations:
    """Tabulate all observations, also the others where one has failed."""
    input:
        results=expand("<results>/observations/{observation}.json", observation=OBSERVATIONS),
    output:
        output=report(
            "<results>/observations.csv", caption="../report/observations-table.rst", category="Table"
        ),
    log:
        "<logs>/observations.log",
    benchmark:
        "<benchmarks>/observations.tsv"
    localrule: True
    conda:
        CPU
    resources:
        **request(),
    params:
        **stage("observations", names=[each.name for each in OBSERVATIONS.values()], partial=True),
    shell:
        RUN_STAGE


rule export_events:
    """Write one observation's event lists and responses."""
    input:
        lambda w: own_files(event_files(w), analysis(w), study.arf),
    output:
        output=directory("<results>/event-lists/{observation}"),
    log:
        "<logs>/export_events/{observation}.log",
    benchmark:
        "<benchmarks>/export_events/{observation}.tsv"
    conda:
        CPU
    resources:
        **request(measurement_cost),
    params:
        **stage(
            "export_events",
            files=event_files,
            analysis=analysis,
            arf=study.arf,
            extended=study.extended,
            uses=bundled_model,
        ),
    shell:
        RUN_STAGE


rule export_level1:
    """Copy one Level-1 file with DETPHI2 and W_NN."""
    input:
        lambda w: own_files(TRACKS[w.tracks].path),
        events="<results>/events/{tracks}.parquet",
    output:
        output="<results>/level1/{tracks}.fits",
    log:
        "<logs>/export_level1/{tracks}.log",
    benchmark:
        "<benchmarks>/export_level1/{tracks}.tsv"
    conda:
        CPU
    resources:
        **request(),
    params:
        **stage("export_level1", level1=lambda w: TRACKS[w.tracks].path),
    shell:
        RUN_STAGE
