rule simulate:
    """Simulate one shard of each of a set's pools."""
    input:
        jobs.inputs("simulate"),
    output:
        directory("<results>/tracks/{name}"),
    log:
        "<logs>/simulate/{name}.log",
    benchmark:
        "<benchmarks>/simulate/{name}.tsv"
    conda:
        CPU
    threads: jobs.threads("simulate")
    resources:
        **jobs.resources("simulate"),
    shell:
        jobs.command


rule import_tracks:
    """Convert one of the user's own simulated files."""
    input:
        jobs.inputs("import_tracks"),
    output:
        "<results>/imported/{name}.parquet",
    log:
        "<logs>/import_tracks/{name}.log",
    benchmark:
        "<benchmarks>/import_tracks/{name}.tsv"
    conda:
        CPU
    threads: jobs.threads("import_tracks")
    resources:
        **jobs.resources("import_tracks"),
    shell:
        jobs.command


rule moments:
    """Run the moment analysis on one spectrum's pools."""
    input:
        jobs.inputs("moments"),
    output:
        directory("<results>/moments/{name}"),
    log:
        "<logs>/moments/{name}.log",
    benchmark:
        "<benchmarks>/moments/{name}.tsv"
    conda:
        CPU
    threads: jobs.threads("moments")
    resources:
        **jobs.resources("moments"),
    shell:
        jobs.command
