"""The methods for any table, through each interface, and a fit to each format.

Sizes count the rows of an eight-column table, which is a CSV file unless another format is named.
"""

from benchmarks import _features, _inputs
from benchmarks._features import Feature, measure

CLOCK = _features.CLOCK
ROWS, FEWER_ROWS = (1_000, 500_000), (1_000, 100_000)


def job(kind, **entry):
    return lambda size: {"study": "tables", kind: [{"name": "one", **entry}]}


def fit(name, density, column, options="", keywords="", file="table.csv", sizes=ROWS, inputs=_inputs.table):
    command = f"fit {file} --density {density} --column {column} {options}"
    call = f"densemble.fit('{file}', '{density}', column='{column}', {keywords})"
    return Feature(f"`fit`, {name}", sizes, inputs, command, call)


def kde(*columns, workflow=False):
    return Feature(
        f"`kde`, {len(columns)}-D, at every row",
        FEWER_ROWS,
        _inputs.table,
        f"kde table.csv --columns {','.join(columns)} -o out.parquet",
        "from densemble.storage.tables import read_table\n"
        f"points = read_table('table.csv').matrix({columns})\n"
        "densemble.kernel_density(points).density(points)",
        job("kde", table="table.csv", columns=list(columns)) if workflow else None,
    )


FEATURES = [
    *(
        fit(f"Gaussian, `.{ending}`", "gaussian", "y", "", "", f"table.{ending}", FEWER_ROWS, _inputs.formats)
        for ending in ("csv", "csv.gz", "parquet", "fits", "h5", "ecsv", "tbl", "xlsx")
    ),
    fit(
        "Cauchy, 200 replicates",
        "cauchy",
        "mass",
        "--weight-column weight --bootstrap 200",
        "weights='weight', bootstrap=200",
    ),
    fit("Cauchy with noise", "cauchy", "mass", "--sigma-column sigma", "sigma='sigma'"),
    fit("von Mises", "von-mises", "phi"),
    fit("binomial, 3 covariates", "binomial", "passed", "--covariates x,y,z", "covariates=['x', 'y', 'z']"),
    kde("x"),
    kde("x", "y", workflow=True),
    kde("x", "y", "z"),
    Feature(
        "`harmonics`, a curve",
        ROWS,
        _inputs.table,
        "harmonics table.csv --angle phi --weight-column weight --along x",
        "densemble.moments('table.csv', 'phi', weights='weight', along='x')",
        job("harmonics", table="table.csv", angle="phi", weight_column="weight", along="x"),
    ),
    Feature(
        "`unfold`, 3-D, by its simulation",
        (20_000, 2_000_000),
        _inputs.spectrometer,
        "unfold spec.yaml -o out.csv",
        "densemble.unfold('spec.yaml')",
        job("unfold", **_inputs.UNFOLDING),
    ),
    Feature(
        "`fit_ensemble`, one member of 200 steps, by its sample",
        FEWER_ROWS,
        _inputs.nothing,
        call="import numpy as np\n"
        "rng = np.random.default_rng(0)\n"
        "labels, town = rng.uniform(130, 210, 10_000), rng.normal(172, 7, {size})\n"
        "labelled, sample = (rng.normal(labels, 8), labels), rng.normal(town, 8)\n"
        "densemble.fit_ensemble(labelled, sample, members=1, training={'steps': 200})",
    ),
]


def run():
    return measure(FEATURES)
