"""What a Snakemake user expects of any workflow."""

import re

import pandas as pd
import pyarrow.parquet as pq

from tests.pipeline.checkouts import REPOSITORY, SMOKE, finish, jobs_in, start

OWN_WORKFLOW = """
module dense:
    snakefile: {snakefile!r}
    config: {{"name": "mine", "training_set": {{"events": 200, "validation_events": 100}}}}

use rule * from dense as dense_*

use rule simulate from dense as line with:
    output:
        shard=directory("line"),
    log:
        "line.log",
    benchmark:
        "line.tsv"
    threads: 1
    resources:
        runtime=5,
        mem_mb=1000,
    params:
        settings=dict(seed=3, detector={{}}, pools=dict(a=dict(source=dict(energy=3), events=50))),

rule listing:
    input:
        "results/mine/tracks/training-000",
        "line",
    output:
        "listing.txt",
    shell:
        "ls {{input}} > {{output}}"
"""


def test_a_module_a_changed_rule_and_a_rule_of_ones_own(tmp_path):
    (tmp_path / "Snakefile").write_text(OWN_WORKFLOW.format(snakefile=str(REPOSITORY / "Snakefile")))
    finish(start(tmp_path, "snakemake", "--cores", 1, "listing"))
    assert {"training.parquet", "a.parquet"} < set((tmp_path / "listing.txt").read_text().split())
    assert pq.read_metadata(tmp_path / "line" / "a.parquet").num_rows == 50
    assert pq.read_metadata(tmp_path / "results/mine/tracks/training-000/training.parquet").num_rows == 200
    assert "Nothing to be done" in finish(start(tmp_path, "snakemake", "--dry-run", "listing"))


def test_a_change_can_be_listed_and_ignored(finished):
    finished.configure(tuning={"lambdas": [0, 1, 2]})
    listed = finished.run("--list-changes", "params").splitlines()
    assert [line for line in listed if line.startswith("results/")] == [f"{SMOKE}/tuned/PL2.parquet"]
    assert finished.due("--rerun-triggers", "mtime") == set()


def test_the_graph_of_the_jobs(smoke):
    assert smoke.run("--dag").count('label = "train') == 3


def test_the_manuals_new_stage(finished):
    page = (REPOSITORY / "docs" / "stages.md").read_text()
    module, rule, _ = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    finished.append("stages/flags.py", module)
    finished.append("../rules/polarimetry/summaries.smk", f"\n\n{rule}")
    target = re.search(r"densemble run --preset smoke (\S+)", page)[1]
    assert jobs_in(finished.run(target)) == {"flags/PL2"}
    assert pd.read_csv(finished.root / target)["events"].sum() == 2000
