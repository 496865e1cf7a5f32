"""The schema, the sizes of the shipped configurations, and what their jobs ask of SLURM."""

import re
import subprocess
import sys
from collections import Counter

import pytest
import yaml

from benchmarks._dag import planned_jobs
from densemble.errors import InputError
from densemble.planning.configuration import PRESETS, load_study, preset_path
from densemble.planning.slurm import Cost, placement, time_and_memory
from densemble.planning.study import Cluster, file_name
from densemble.studies.polarimetry import track_sets
from densemble.tracks.simulation.settings import Detector
from tests.pipeline.checkouts import REPOSITORY, Checkout, finish, start

LINE = {"name": "a", "source": {"energy": 3}}
SMALL = {"training_set": {"events": 100, "validation_events": 100}}
THIS_FILE = {pool: [__file__] for pool in ("tuning", "polarized", "unpolarized")}


@pytest.fixture(autouse=True)
def working_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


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
        ({"detector": "gone.yaml"}, "detector: there is no file gone.yaml"),
        ({"start_from": "."}, "not a model"),
        ({"imitate": True}, "imitate: name the model"),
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
    jobs = planned_jobs([preset_path(preset)])
    for call, _ in jobs.values():
        call.job()
    assert 0 < len(jobs) < (60 if preset == "quick" else 300)


def test_planning_imports_nothing_heavy():
    script = (
        "import sys; from densemble.planning.configuration import *; import densemble.stages.train\n"
        "for path in PRESETS.glob('*.yaml'): load_study([path])\n"
        "print(*{'torch', 'numba', 'casadi', 'matplotlib'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == []


def test_two_more_members_leave_the_other_thirty_alone():
    before, after = (planned_jobs(values={"members": {"gaussian": count}}) for count in (20, 22))
    changed = Counter(
        job.call.rule for key, job in after.items() if key not in before or job.call != before[key].call
    )
    assert changed == {"train": 2, "predict": 12, "gather": 6, "figures": 1, "ensemble_sizes": 1}


def test_a_file_of_detector_settings_replaces_the_detector_and_can_be_amended(tmp_path):
    (tmp_path / "detector.yaml").write_text("gain: 150\nnoise: 9\n")
    (tmp_path / "mine.yaml").write_text("detector: detector.yaml\n")
    study = load_study([tmp_path / "mine.yaml"], {"detector": {"noise": 11}})
    assert study.detector == study.training_set.detector == Detector(gain=150, noise=11)


def test_thresholds_and_the_scale_of_charges_follow_the_detector():
    def derived(**values):
        study = load_study(values=values)
        thresholds = study.chosen_thresholds()
        return thresholds.cluster, thresholds.moments, study.named_members()["gaussian-00"].charge_scale

    other = {"noise": 2 * Detector().noise, "gain": 2 * Detector().gain}
    assert derived() == (20, 36, 1)
    assert derived(detector=other) == pytest.approx((41, 73, 0.5), rel=0.025)
    assert derived(detector=other, thresholds={"cluster": 25})[:2] == (25, 36)


def test_a_template_is_refused_before_snakemake_can_run_it(tmp_path):
    (tmp_path / "mine.yaml").write_text("__use_yte__: true\nseed: ?open('ran', 'w').write('1')\n")
    assert "remove that key" in finish(start(tmp_path, "densemble", "run", "mine.yaml", "--dry-run"), code=2)
    assert not (tmp_path / "ran").exists()


def test_config_yaml_shows_every_key():
    def missing(settings, shown):
        return set(type(settings).model_fields) - set(shown)

    study, shown = load_study(), yaml.safe_load((REPOSITORY / "config.yaml").read_text())
    assert not missing(study, shown)
    for key in ("cluster", "training", "network", "bootstrap", "figures", "export"):
        assert not missing(getattr(study, key), shown[key])


def test_only_a_spectrums_polarized_pool_is_polarized_and_shards_add_up():
    spectrum = LINE | {"angle_deg": -20, "tuning_events": 150}
    study = load_study(values={"spectra": [spectrum], "test_events": 250, "shard_events": 100} | SMALL)
    found = Counter()
    for shard in track_sets.test_tracks(study, study.spectra[0]).simulated.values():
        for name, pool in shard.pools.items():
            found[name, pool["source"].degree, pool["source"].angle_deg] += pool["events"]
    assert found == {("tuning", 0, 0): 150, ("polarized", 1, -20): 250, ("unpolarized", 0, 0): 250}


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
        "ensemble_sizes": 1,
        "all": 1,
    }
    assert {(rule in ("train", "predict"), "gpu=1" in asked) for _, rule, asked in jobs} == {
        (True, True),
        (False, False),
    }
    losses = Counter(re.findall(r"^ +output: results/full/members/(\S+)-\d+$", output, re.MULTILINE))
    assert losses == {"gaussian": 20, "von-mises": 10, "classifier": 1}


def training_request(**values):
    member = "results/full/members/gaussian-00"
    return planned_jobs(values=values | {"cluster": {"max_minutes": 10**6}}, targets=[member])[
        "train/gaussian-00"
    ]


def test_one_switch_asks_for_no_gpu_and_more_time():
    with_gpu, without = (training_request(gpus=gpus) for gpus in (True, False))
    assert with_gpu.call.gpu and not without.call.gpu
    assert without.resources["runtime"] > with_gpu.resources["runtime"]


def test_requests_follow_the_sizes():
    small, large = (training_request(training_set={"events": n}).resources["runtime"] for n in (10**6, 10**7))
    assert 8 < large / small <= 10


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
        (
            {"gpu_model": "v100-32"},
            True,
            {"slurm_partition": "fast", "named_gpu": 1, "slurm_extra": "-G v100-32:1"},
        ),
        (
            {"qos": "long", "gpu_qos": "gpu", "constraint": "intel&ib", "extra": "--mail-user 'a $b'"},
            False,
            {
                "slurm_partition": "plain",
                "qos": "long",
                "constraint": "intel&ib",
                "slurm_extra": "--mail-user 'a $b'",
            },
        ),
    ],
)
def test_the_site_settings_reach_the_request(site, gpu, expected):
    cluster = Cluster(account=1234, partition="plain", gpu_partition="fast", **site)
    assert placement(cluster, gpu) == {"mpi": 0, "slurm_account": "1234", **expected}
