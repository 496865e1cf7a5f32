# The values of the general rules' wildcards, and the functions of them that the rules name.

TRAINER = "densemble.general.trainer"
NAMES = [f"member-{index:02d}" for index in range(study.members)]
MEMBERS = expand("<results>/members/{member}", member=NAMES)
SAMPLES = {file_name(sample.name): sample for sample in study.samples}
# The sets of examples: the labelled ones, and each sample.
DATA = {"labelled": None} | {f"sample-{name}": sample for name, sample in SAMPLES.items()}
FIGURES = ("parameters", "density", "lambdas", "training")
COST = Cost(minutes=30, memory_mb=study.memory_mb)


wildcard_constraints:
    member=one_of(NAMES),
    sample=one_of(SAMPLES),
    data=one_of(DATA),


def data_files(wildcards):
    if study.example:
        return [Path(study.folder, "data", f"{wildcards.data}.npz")]
    sample = DATA[wildcards.data]
    return sample.files if sample else study.labelled


def own_labelled(wildcards):
    """The files of a sample's own labelled examples."""
    sample = DATA[wildcards.data]
    return sample and sample.labelled or ()


def has_own_labels(wildcards):
    return bool(SAMPLES[wildcards.sample].labelled)


def predicted_parts(wildcards):
    if not DATA[wildcards.data]:
        return ["tuning", "closure"]
    return ["sample", "own"] if own_labelled(wildcards) else ["sample"]


def if_labelled(value, otherwise=None):
    return lambda wildcards: otherwise if DATA[wildcards.data] else value


def plugins(*keys):
    """The files of the user's own code behind these settings."""
    return [path for key in keys for path in study.plugins()[key]]
