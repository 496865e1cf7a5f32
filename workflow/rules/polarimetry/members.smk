rule train:
    """Train one member, on one GPU. It resumes where it stopped, and never repeats a training."""
    input:
        training=TRAINING.shards["training"],
        validation=TRAINING.shards["validation"],
        start_from=own_files(study.start_from),
    output:
        member=directory("<results>/members/{member}"),
    log:
        "<logs>/train/{member}.log",
    benchmark:
        "<benchmarks>/train/{member}.tsv"
    conda:
        GPU
    threads: study.training_threads
    resources:
        **request(training_cost, gpu=study.gpus),
    params:
        **stage(
            "train",
            trainer=TRAINER,
            name=lambda w: w.member,
            seed=study.seed,
            recipe=lambda w: {"member": MEMBERS[w.member], "thresholds": THRESHOLDS},
            start_from=study.start_from,
            uses=[TRAINER],
            context=study.training_context(),
        ),
    shell:
        RUN_STAGE


rule predict:
    """Apply a member, and any others of its group, to one spectrum's pools."""
    input:
        unpack(test_shards),
        members=lambda w: member_folders(GROUPS[w.member]),
    output:
        predictions=directory("<results>/predictions/{spectrum}+{member}"),
    log:
        "<logs>/predict/{spectrum}+{member}.log",
    benchmark:
        "<benchmarks>/predict/{spectrum}+{member}.tsv"
    conda:
        GPU
    threads: 4 if study.gpus else 1
    resources:
        **request(prediction_cost, gpu=study.gpus),
    params:
        **stage("predict"),
    shell:
        RUN_STAGE


rule gather:
    """Combine the members' predictions into each ensemble's angles and uncertainties."""
    input:
        members=member_folders(MEMBERS),
        moments="<results>/moments/{spectrum}",
        predictions=expand("<results>/predictions/{{spectrum}}+{member}", member=GROUPS),
    output:
        pools=directory("<results>/pools/{spectrum}"),
    log:
        "<logs>/gather/{spectrum}.log",
    benchmark:
        "<benchmarks>/gather/{spectrum}.tsv"
    conda:
        CPU
    resources:
        **request(lambda w: costs.rows_cost(3 * len(MEMBERS) * test_events(w.spectrum))),
    params:
        **stage(
            "gather",
            seed=study.seed,
            ensembles=study.ensembles,
            losses={name: member.loss for name, member in MEMBERS.items()},
        ),
    shell:
        RUN_STAGE
