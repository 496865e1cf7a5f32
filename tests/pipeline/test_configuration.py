"""The schema, the sizes of the shipped configurations, and what their jobs ask of SLURM."""

import importlib
import re
import subprocess
import sys
from collections import Counter

import pytest
import yaml

from densemble.errors import InputError
from densemble.planning.configuration import PRESETS, load_study, preset_path
from densemble.planning.slurm import placement, time_and_memory
from densemble.planning.study import Cluster, file_name
from densemble.planning.tasks import Cost
from tests.pipeline.checkouts import REPOSITORY, Checkout, finish, start

LINE = {"name": "a", "source": {"energy": 3}}
THIS_FILE = {pool: [__file__] for pool in ("tuning", "polarized", "unpolarized")}


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"memebers": 3}, "memebers: no such setting"),
        ({"training": {"learning_rat": 1}}, "training.learning_rat: no such setting"),
        ({"training": {"learning_rate": -1}}, "training.learning_rate"),
        ({"training": {"epochs": None}}, "training: give steps or epochs"),
        ({"members": {"gausian": 3}}, "members.gausian"),
        ({"members": {"gaussian": 5}}, "ensemble random needs 10"),
        ({"members": {"gaussian": 10**9}}, "members: ask for between"),
        ({"detector": {"pressure": -5}}, "detector.pressure"),
        ({"training_set": {"detector": {"presure": 600}}}, "training_set.detector.presure"),
        ({"training_set": {"events": 10**10}}, "shard_events"),
        ({"spectra": [LINE, LINE | {"name": "A"}]}, "spectra: 2 entries"),
        ({"spectra": [{"name": "a"}]}, "spectra.0: give either source or files"),
        ({"spectra": [{"name": "a", "source": {"energy": 3, "degree": 0.5}}]}, "spectra.0.source"),
        ({"spectra": [{"name": "a", "files": THIS_FILE}]}, "give angle_deg"),
        ({"spectra": [{"name": "a", "files": THIS_FILE, "angle_deg": 0}]}, "use each file once"),
        ({"training_set": {"files": {"training": ["gone.fits"]}}}, "gone.fits does not exist"),
        ({"export": {"members": ["classifier-00"]}}, "export.members"),
        ({"cluster": {"partition": "a; b"}}, "cluster.partition"),
        ({"name": "../elsewhere"}, "name: "),
        ({"study": "polarimetri"}, "study: 'polarimetri' is not one of"),
    ],
)
def test_a_bad_setting_is_refused_by_its_key(values, message):
    with pytest.raises(InputError, match=re.escape(message)):
        load_study(values=values)


def test_a_faulty_entry_is_the_only_fault_named():
    with pytest.raises(InputError) as caught:
        load_study(values={"training_set": {"files": {"training": ["gone.fits"], "validation": [__file__]}}})
    assert "gone.fits" in str(caught.value) and "at least" not in str(caught.value)


def test_a_dotted_key_on_the_command_line(tmp_path):
    words = ("run", "--preset", "smoke", "--dry-run", "--config", "bootstrap.replicates=1", "seed=2")
    assert "bootstrap.replicates: Input should be greater" in finish(
        start(tmp_path, "densemble", *words), code=2
    )


def test_the_command_refuses_before_any_job(tmp_path):
    (tmp_path / "mine.yaml").write_text("bootstrap:\n  replicats: 5\n")
    output = finish(start(tmp_path, "densemble", "run", "mine.yaml", "--preset", "smoke"), code=2)
    assert "densemble: preset smoke + mine.yaml: bootstrap.replicats: no such setting" in output
    assert "Traceback" not in output
    assert not (tmp_path / "results").exists()


def test_accents_name_the_same_file_however_they_are_encoded():
    assert file_name("Ve\u0301la X") == file_name("V\u00e9la X") == "V\u00e9la_X"


def test_an_unknown_preset(densemble):
    result = densemble("run", "--preset", "quik")
    assert result.exit_code == 2
    assert "quick" in result.output


def test_another_spectrum_for_training_replaces_the_default_one():
    source = load_study(values={"training_set": {"source": {"energy": 5.9}}}).training_set.source
    assert (source.energy, source.power_law) == (5.9, None)


def test_the_training_detector_starts_from_the_common_one():
    study = load_study(values={"detector": {"pressure": 700}, "training_set": {"detector": {"gain": 150}}})
    assert (study.training_set.detector.pressure, study.training_set.detector.gain) == (700, 150)
    assert study.detector.gain != 150


@pytest.mark.parametrize("preset", sorted(path.stem for path in PRESETS.glob("*.yaml")))
def test_every_job_of_a_preset_suits_its_stage(preset):
    plan = load_study([preset_path(preset)]).plan()
    made = set()
    for task in plan.tasks.values():
        importlib.import_module(task.stage).Job.parse(task.settings | task.context, task.key)
        assert made.issuperset(plan.needs(task))
        assert made.isdisjoint(task.outputs)
        made.update(task.outputs)
    assert made.issuperset(plan.targets["all"])


def test_planning_imports_nothing_heavy():
    script = (
        "import sys; from densemble.planning.configuration import *\n"
        "for path in PRESETS.glob('*.yaml'): load_study([path]).plan()\n"
        "print(*{'torch', 'numba', 'pandas', 'casadi', 'matplotlib'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == []


def test_the_quick_preset_is_small():
    assert len(load_study([preset_path("quick")]).plan().tasks) < 60


def test_two_more_members_leave_the_other_thirty_alone():
    before, after = load_study().plan().tasks, load_study(values={"members": {"gaussian": 22}}).plan().tasks
    changed = Counter(task.rule for key, task in after.items() if task != before.get(key))
    assert changed == {"train": 2, "predict": 12, "gather": 6, "figures": 1, "export": 1, "calibrate": 1}


def test_every_key_is_documented():
    page = (REPOSITORY / "docs" / "configuration.md").read_text()
    study = load_study()
    keys = [*type(study).model_fields, *Cluster.model_fields, *type(study.training).model_fields]
    assert [key for key in keys if not re.search(rf"`(\w+\.)?{key}`", page)] == []
    assert set(yaml.safe_load((REPOSITORY / "config.yaml").read_text())["cluster"]) == set(
        Cluster.model_fields
    )


def test_the_shape_of_the_full_study_under_the_slurm_profile(tmp_path):
    checkout = Checkout.of_repository(tmp_path / "checkout")
    output = checkout.run("--dry-run", profile="slurm", files=())
    jobs = re.findall(r"^(local)?rule (\w+):.*?^ +resources: (.*?)$", output, re.MULTILINE | re.DOTALL)
    assert Counter(rule for _, rule, _ in jobs) == {
        "simulate": 8,
        "train": 31,
        "moments": 6,
        "predict": 186,
        "gather": 6,
        "tune": 6,
        "bootstrap": 24,
        "table": 1,
        "figures": 1,
        "all": 1,
    }
    assert {(rule in ("train", "predict"), "gpu=1" in asked) for _, rule, asked in jobs} == {
        (True, True),
        (False, False),
    }
    losses = Counter(re.findall(r"^ +output: results/full/members/(\S+)-\d+$", output, re.MULTILINE))
    assert losses == {"gaussian": 20, "von-mises": 10, "classifier": 1}


def test_one_switch_asks_for_no_gpu_and_more_time():
    with_gpus, without = (load_study(values={"gpus": gpus}).plan().tasks for gpus in (True, False))
    assert not any(task.cost.gpu for task in without.values())
    assert without["train/gaussian-00"].cost.minutes > with_gpus["train/gaussian-00"].cost.minutes


def test_requests_follow_the_sizes():
    small, large = (load_study(values={"training_set": {"events": n}}).plan() for n in (10**6, 10**7))
    ratio = large.tasks["train/gaussian-00"].cost.minutes / small.tasks["train/gaussian-00"].cost.minutes
    assert 8 < ratio <= 10


def test_requests_grow_on_retry_up_to_the_time_limit():
    asked = [time_and_memory(Cost(90, 1000), Cluster(max_minutes=300), attempt) for attempt in (1, 2, 3)]
    assert asked == [(100, 1000), (200, 1500), (300, 2250)]


@pytest.mark.parametrize(
    ("site", "gpu", "expected"),
    [
        ({"gpu_model": "a100"}, True, {"slurm_partition": "fast", "gpu": 1, "gpu_model": "a100"}),
        ({"gpu_model": "a100", "gres": True}, True, {"slurm_partition": "fast", "gres": "gpu:a100:1"}),
        ({"gres": True}, True, {"slurm_partition": "fast", "gres": "gpu:1"}),
        ({"gpu_model": "a100", "gres": True}, False, {"slurm_partition": "plain"}),
    ],
)
def test_the_site_settings_reach_the_request(site, gpu, expected):
    cluster = Cluster(account=1234, partition="plain", gpu_partition="fast", **site)
    assert placement(cluster, gpu) == {"mpi": 0, "slurm_account": "1234", **expected}
