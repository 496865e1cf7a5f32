# prepare → train → predict → gather → fit → table, figures


include: "general/common.smk"


RESULTS = [
    *multiext("<results>/table", ".parquet", ".md", ".csv"),
    *expand("<results>/figures/{sample}/{figure}.png", sample=SAMPLES, figure=FIGURES),
    *MEMBERS,
]


rule prepare:
    """Check the examples, and store them in blocks."""
    input:
        lambda w: own_files([*data_files(w), *own_labelled(w)]),
    output:
        output=directory("<results>/examples/{data}"),
    log:
        "<logs>/prepare/{data}.log",
    benchmark:
        "<benchmarks>/prepare/{data}.tsv"
    conda:
        CPU
    resources:
        **request(COST),
    params:
        **stage(
            "general.prepare",
            files=data_files,
            inputs=study.inputs,
            own=own_labelled,
            label=lambda w: study.label if own_labelled(w) or not DATA[w.data] else None,
            split=if_labelled(study.split),
            seed=if_labelled(study.seed, 0),
            covariates=if_labelled((), study.density.covariates),
        ),
    shell:
        RUN_STAGE


rule train:
    """Train one member. It resumes where it stopped, and never repeats a training."""
    input:
        training="<results>/examples/labelled",
        validation="<results>/examples/labelled",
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
        **request(Cost(study.training_minutes, study.memory_mb), gpu=study.gpus),
    params:
        **stage(
            "train",
            trainer=TRAINER,
            name=lambda w: w.member,
            seed=study.seed,
            recipe=study.member,
            uses=[TRAINER, *plugins("network", "penalty")],
            context=study.training_context() | {"plugins": plugins("network", "penalty")},
        ),
    shell:
        RUN_STAGE


rule predict:
    """Apply every member to a sample, or to the held-out examples."""
    input:
        members=MEMBERS,
        examples="<results>/examples/{data}",
    output:
        predictions=directory("<results>/predictions/{data}"),
    log:
        "<logs>/predict/{data}.log",
    benchmark:
        "<benchmarks>/predict/{data}.tsv"
    conda:
        GPU
    resources:
        **request(COST, gpu=study.gpus),
    params:
        **stage(
            "general.predict",
            parts=predicted_parts,
            feature=study.feature,
            uses=plugins("network"),
        ),
    shell:
        RUN_STAGE


rule gather:
    """Choose the members, and join their posteriors."""
    input:
        members=MEMBERS,
        examples="<results>/examples/sample-{sample}",
        predictions="<results>/predictions/sample-{sample}",
        labelled="<results>/examples/labelled",
        held_out="<results>/predictions/labelled",
    output:
        posteriors=directory("<results>/posteriors/{sample}"),
    log:
        "<logs>/gather/{sample}.log",
    benchmark:
        "<benchmarks>/gather/{sample}.tsv"
    conda:
        CPU
    resources:
        **request(COST),
    params:
        **stage(
            "general.gather",
            seed=study.seed,
            feature=study.feature,
            ensemble=study.ensemble,
            recalibrate=has_own_labels,
            density=study.density,
            uses=plugins("density"),
        ),
    shell:
        RUN_STAGE


rule fit:
    """Fit the density by each method, tune λ, and test the shape and the inputs."""
    input:
        posteriors="<results>/posteriors/{sample}",
        examples="<results>/examples/sample-{sample}",
        labelled="<results>/examples/labelled",
    output:
        fits=directory("<results>/fits/{sample}"),
    log:
        "<logs>/fit/{sample}.log",
    benchmark:
        "<benchmarks>/fit/{sample}.tsv"
    conda:
        CPU
    resources:
        **request(COST),
    params:
        **stage(
            "general.fit",
            seed=study.seed,
            density=study.density,
            weighting=study.weighting,
            replicates=study.replicates,
            recalibrate=has_own_labels,
            uses=plugins("density", "weighting"),
        ),
    shell:
        RUN_STAGE


rule figures:
    """Draw one sample's figures."""
    input:
        fits="<results>/fits/{sample}",
        members=MEMBERS,
    output:
        **{
            figure: report(
                f"<results>/figures/{{sample}}/{figure}.png",
                caption=f"../report/general/{figure}.rst",
                category="Figures",
                labels={"sample": "{sample}", "figure": figure},
            )
            for figure in FIGURES
        },
    log:
        "<logs>/figures/{sample}.log",
    benchmark:
        "<benchmarks>/figures/{sample}.tsv"
    localrule: True
    conda:
        CPU
    resources:
        **request(COST),
    params:
        **stage("general.figures", label=study.label, truth=lambda w: SAMPLES[w.sample].truth),
    shell:
        RUN_STAGE


rule table:
    """Tabulate the parameters, also of the other samples where one has failed."""
    input:
        fits=expand("<results>/fits/{sample}", sample=SAMPLES),
    output:
        parquet="<results>/table.parquet",
        markdown="<results>/table.md",
        csv=report("<results>/table.csv", caption="../report/general/table.rst", category="Table"),
    log:
        "<logs>/table.log",
    benchmark:
        "<benchmarks>/table.tsv"
    localrule: True
    conda:
        CPU
    resources:
        **request(COST),
    params:
        **stage(
            "general.table",
            truths={sample.name: sample.truth for sample in study.samples},
            simulated=bool(study.example) and study.example.name != "flights",
            partial=True,
        ),
    shell:
        RUN_STAGE


if study.example:

    include: "demonstrations/examples.smk"
