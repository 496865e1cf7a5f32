# Each entry's settings, by the name that is its rule's wildcard.

DENSITIES, HARMONICS, UNFOLDINGS = (
    {entry.name: entry.model_dump(exclude={"name"}) for entry in entries}
    for entries in (study.kde, study.harmonics, study.unfold)
)
# Measured on compressed Parquet, which expands the most.
MEMORY_PER_FILE_SIZE = 8


wildcard_constraints:
    density=one_of(DENSITIES),
    harmonic=one_of(HARMONICS),
    unfolding=one_of(UNFOLDINGS),


def table_cost(settings):
    megabytes = sum(path.stat().st_size for path in settings.values() if isinstance(path, Path)) / 1e6
    return Cost(10 + megabytes / 10, 1500 + MEMORY_PER_FILE_SIZE * megabytes)
