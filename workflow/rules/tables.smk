# Kernel densities, azimuthal moments and unfoldings; each entry is one job.


include: "tables/common.smk"


rule densities:
    """Every entry under `kde`."""
    input:
        expand("<results>/kde/{density}", density=DENSITIES),


rule moments:
    """Every entry under `harmonics`, and the example `target`."""
    input:
        expand("<results>/harmonics/{harmonic}", harmonic=HARMONICS),
        "<results>/target" if study.target else [],


rule unfoldings:
    """Every entry under `unfold`, and the example `spectrometer`."""
    input:
        expand("<results>/unfold/{unfolding}", unfolding=UNFOLDINGS),
        "<results>/spectrometer" if study.spectrometer else [],


RESULTS = [*rules.densities.input, *rules.moments.input, *rules.unfoldings.input]


rule kde:
    """Estimate a kernel density."""
    input:
        lambda w: own_files(DENSITIES[w.density]),
    output:
        output=report(
            directory("<results>/kde/{density}"),
            patterns=["{figure}.png"],
            caption="../report/tables/density.rst",
            category="Densities",
            subcategory="{density}",
        ),
    log:
        "<logs>/kde/{density}.log",
    benchmark:
        "<benchmarks>/kde/{density}.tsv"
    conda:
        CPU
    threads: 2
    resources:
        **request(lambda w: table_cost(DENSITIES[w.density])),
    params:
        **stage("kde", settings=lambda w: DENSITIES[w.density]),
    shell:
        RUN_STAGE


rule harmonics:
    """Measure azimuthal moments."""
    input:
        lambda w: own_files(HARMONICS[w.harmonic]),
    output:
        output=report(
            directory("<results>/harmonics/{harmonic}"),
            patterns=["{figure}.png"],
            caption="../report/tables/moments.rst",
            category="Moments",
            subcategory="{harmonic}",
        ),
    log:
        "<logs>/harmonics/{harmonic}.log",
    benchmark:
        "<benchmarks>/harmonics/{harmonic}.tsv"
    conda:
        CPU
    threads: 2
    resources:
        **request(lambda w: table_cost(HARMONICS[w.harmonic])),
    params:
        **stage("harmonics", settings=lambda w: HARMONICS[w.harmonic]),
    shell:
        RUN_STAGE


rule unfold:
    """Unfold yields and moments."""
    input:
        lambda w: own_files(UNFOLDINGS[w.unfolding]),
    output:
        output=report(
            directory("<results>/unfold/{unfolding}"),
            patterns=["{figure}.png"],
            caption="../report/tables/unfolding.rst",
            category="Unfoldings",
            subcategory="{unfolding}",
        ),
    log:
        "<logs>/unfold/{unfolding}.log",
    benchmark:
        "<benchmarks>/unfold/{unfolding}.tsv"
    conda:
        CPU
    threads: 2
    resources:
        **request(lambda w: table_cost(UNFOLDINGS[w.unfolding])),
    params:
        **stage("unfold", settings=lambda w: UNFOLDINGS[w.unfolding]),
    shell:
        RUN_STAGE


if study.target:

    include: "demonstrations/target.smk"


if study.spectrometer:

    include: "demonstrations/spectrometer.smk"
