rule simulate:
    """Simulate one shard of each of a set's pools."""
    output:
        shard=directory("<results>/tracks/{shard}"),
    log:
        "<logs>/simulate/{shard}.log",
    benchmark:
        "<benchmarks>/simulate/{shard}.tsv"
    conda:
        CPU
    threads: lambda w: costs.simulation_threads(SHARDS[w.shard].events)
    resources:
        **request(simulation_cost),
    params:
        **stage(
            "simulate",
            seed=study.seed,
            detector=lambda w: SHARDS[w.shard].detector,
            pools=lambda w: SHARDS[w.shard].pools,
        ),
    shell:
        RUN_STAGE


rule import_tracks:
    """Convert one of the user's own simulated files."""
    input:
        lambda w: own_files(IMPORTS[w.imported]),
    output:
        output="<results>/imported/{imported}.parquet",
    log:
        "<logs>/import_tracks/{imported}.log",
    benchmark:
        "<benchmarks>/import_tracks/{imported}.tsv"
    conda:
        CPU
    resources:
        **request(lambda w: costs.tracks_cost(events_in_file(IMPORTS[w.imported]))),
    params:
        **stage("import_tracks", tracks=lambda w: IMPORTS[w.imported]),
    shell:
        RUN_STAGE


rule moments:
    """Run the moment analysis on one spectrum's pools."""
    input:
        unpack(test_shards),
    output:
        moments=directory("<results>/moments/{spectrum}"),
    log:
        "<logs>/moments/{spectrum}.log",
    benchmark:
        "<benchmarks>/moments/{spectrum}.tsv"
    conda:
        CPU
    resources:
        **request(lambda w: costs.tracks_cost(test_events(w.spectrum))),
    params:
        **stage("moments", thresholds=THRESHOLDS),
    shell:
        RUN_STAGE
