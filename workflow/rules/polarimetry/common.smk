# The values of the polarimetry rules' wildcards, and the functions of them that the rules name.

from densemble.studies.polarimetry import costs
from densemble.studies.polarimetry.track_sets import events_in_file, test_tracks, training_tracks

TRAINER = "densemble.polarimetry.trainer"
THRESHOLDS = study.chosen_thresholds()
MEMBERS = study.named_members()
REGRESSORS = [name for name, member in MEMBERS.items() if member.loss != "classifier"]
EXPORTED = study.export.members or REGRESSORS
# The members that share a prediction job, by the first of them.
GROUPS = {
    name: list(MEMBERS)[index : index + study.members_per_prediction]
    for index, name in enumerate(MEMBERS)
    if index % study.members_per_prediction == 0
}
SPECTRA = {file_name(spectrum.name): spectrum for spectrum in study.spectra}
ANGLES_DEG = {spectrum.name: spectrum.angle_deg for spectrum in study.spectra}
SHARES = [f"{index:03d}" for index in range(study.bootstrap.jobs)]

TRAINING = training_tracks(study)
TESTS = {name: test_tracks(study, spectrum) for name, spectrum in SPECTRA.items()}
SHARDS = {name: shard for tracks in (TRAINING, *TESTS.values()) for name, shard in tracks.simulated.items()}
IMPORTS = {name: path for tracks in (TRAINING, *TESTS.values()) for name, path in tracks.imported.items()}

FIGURES = ("tracks", "lambdas", "angles", "modulation", "calibration", "training")
SUMMARIES = [
    *multiext("<results>/table", ".parquet", ".csv", ".md"),
    *expand("<results>/figures/{name}.png", name=[*FIGURES, "ensemble-sizes"]),
    "<results>/ensemble-sizes.csv",
]
# Without test spectra there is nothing to compare, and a plain run makes the model.
RESULTS = [
    *(SUMMARIES if SPECTRA else ["<results>/model"]),
    *expand("<results>/members/{name}", name=MEMBERS),
]


wildcard_constraints:
    member=one_of(MEMBERS),
    spectrum=one_of(SPECTRA),
    share=one_of(SHARES),
    shard=one_of(SHARDS),
    imported=one_of(IMPORTS),


def member_folders(names):
    return [f"<results>/members/{name}" for name in names]


def test_shards(wildcards):
    return TESTS[wildcards.spectrum].shards


def test_events(spectrum):
    return sum(TESTS[spectrum].events.values())


def simulation_cost(wildcards):
    events = SHARDS[wildcards.shard].events
    return costs.tracks_cost(events / costs.simulation_threads(events))


def training_cost(wildcards):
    events = TRAINING.events["training"], TRAINING.events["validation"]
    return costs.training_cost(MEMBERS[wildcards.member], *events, study.training_threads, study.gpus)


def prediction_cost(wildcards):
    tracks = test_events(wildcards.spectrum) * len(GROUPS[wildcards.member])
    return costs.prediction_cost(study.network, tracks, study.gpus)


def tuning_cost(wildcards):
    candidates = len(study.methods) * len(study.tuning.lambdas)
    return costs.rows_cost(candidates * TESTS[wildcards.spectrum].events["tuning"])


def bootstrap_cost(wildcards):
    events = max(TESTS[wildcards.spectrum].events["polarized"], study.bootstrap.events)
    replicates = len(study.bootstrap.replicates_of(int(wildcards.share)))
    return costs.rows_cost(events * replicates * len(study.methods) / 2)


def summary_cost(wildcards):
    return costs.rows_cost(len(study.methods) * sum(map(test_events, SPECTRA)))


def calibration_cost(wildcards):
    calibration = study.export.calibration
    events = (
        calibration.events
        + 9 * calibration.varied_events
        + (calibration.shape_events or calibration.events / 2)
    )
    return costs.calibration_cost(study.network, len(EXPORTED), events, study.gpus)
