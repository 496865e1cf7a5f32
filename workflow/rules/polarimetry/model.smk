rule model:
    """A calibrated model for `densemble reconstruct --model`."""
    input:
        "<results>/model",


rule export:
    """Join the chosen members."""
    input:
        members=member_folders(EXPORTED),
    output:
        output=directory("<results>/uncalibrated-model"),
    log:
        "<logs>/export.log",
    benchmark:
        "<benchmarks>/export.tsv"
    localrule: True
    conda:
        CPU
    resources:
        **request(),
    params:
        **stage("export"),
    shell:
        RUN_STAGE


rule calibrate:
    """Add the response and the domain, from fresh simulated tracks."""
    input:
        model="<results>/uncalibrated-model",
    output:
        output=directory("<results>/model"),
    log:
        "<logs>/calibrate.log",
    benchmark:
        "<benchmarks>/calibrate.tsv"
    conda:
        GPU
    threads: 4
    resources:
        **request(calibration_cost, gpu=study.gpus),
    params:
        **stage(
            "calibrate",
            seed=study.seed,
            detector=study.training_set.detector,
            calibration=study.export.calibration,
        ),
    shell:
        RUN_STAGE
