rule model:
    """A calibrated model for `densemble reconstruct --model`."""
    input:
        jobs.target("model"),


rule export:
    """Join the chosen members."""
    input:
        jobs.inputs("export"),
    output:
        directory("<results>/uncalibrated-model"),
    log:
        "<logs>/export.log",
    benchmark:
        "<benchmarks>/export.tsv"
    localrule: True
    conda:
        CPU
    threads: jobs.threads("export")
    resources:
        **jobs.resources("export"),
    shell:
        jobs.command


rule calibrate:
    """Add the response and the domain, from fresh simulated tracks."""
    input:
        jobs.inputs("calibrate"),
    output:
        directory("<results>/model"),
    log:
        "<logs>/calibrate.log",
    benchmark:
        "<benchmarks>/calibrate.tsv"
    conda:
        GPU
    threads: jobs.threads("calibrate")
    resources:
        **jobs.resources("calibrate"),
    shell:
        jobs.command
