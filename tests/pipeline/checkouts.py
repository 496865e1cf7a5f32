"""Copies of this checkout, and installations made from it, in which tests run the real workflow."""

import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import yaml

from densemble.planning.records import Record
from tests.pipeline.forked import snakemake

REPOSITORY = Path(__file__).parents[2]
SMOKE = Path("results", "smoke")
FILES = ("workflow/presets/smoke.yaml", "mine.yaml")
# Ours to set: the tests' own environment must not choose threads or GPUs for the jobs.
ENVIRONMENT = {
    name: value
    for name, value in os.environ.items()
    if name not in ("OMP_NUM_THREADS", "CUDA_VISIBLE_DEVICES", "PYTHONPATH")
}


@dataclass
class Checkout:
    """Runs the smoke preset under the overlay mine.yaml."""

    root: Path
    same_code: Path | None = None
    """The checkout that this is an unedited copy of. Real runs use its code, which is compiled already."""

    @classmethod
    def of_repository(cls, root):
        root.mkdir()
        for name in ("Snakefile", "config.yaml", "slurm"):
            shutil.copy(REPOSITORY / name, root, follow_symlinks=False)
        for name in ("envs", "profiles", "workflow"):
            shutil.copytree(REPOSITORY / name, root / name)
        (root / "mine.yaml").write_text("{}")
        return cls(root)

    def copy(self, root, times=True):
        """As `cp -a` makes it. Without `times`, as `cp -r`: every file has a new time, in no useful order."""
        shutil.copytree(self.root, root, symlinks=True, copy_function=shutil.copy2 if times else shutil.copy)
        return Checkout(root, self.same_code or self.root)

    def configure(self, **settings):
        path = self.root / "mine.yaml"
        path.write_text(yaml.safe_dump(yaml.safe_load(path.read_text()) | settings))

    def edit(self, module, old, new):
        path = self.root / "workflow" / "densemble" / module
        text = path.read_text()
        assert old in text
        self.same_code = None
        path.write_text(text.replace(old, new, 1))

    def append(self, module, text):
        self.same_code = None
        with (self.root / "workflow" / "densemble" / module).open("a") as file:
            file.write(text)

    def start(self, *words, profile="profiles/local", files=FILES, **env):
        return start(self.root, "snakemake", *self._arguments(words, profile, files), **env)

    def run(self, *words, code=0, profile="profiles/local", files=FILES, **env):
        if profile == "slurm":
            return finish(self.start(*words, profile=profile, files=files, **env), code)
        status, output = snakemake(self.root, self._arguments(words, profile, files), ENVIRONMENT | env)
        assert status == code, output
        return output

    def _arguments(self, words, profile, files):
        configuration = ["--configfile", *files] if files else []
        if self.same_code and "--dry-run" not in words:
            configuration += ["--snakefile", self.same_code / "Snakefile"]
        return [*configuration, "--profile", profile, *words]

    def due(self, *words):
        """The jobs that Snakemake would run."""
        return jobs_in(self.run("--dry-run", *words))

    def trained(self):
        """The members that the last run trained, and did not merely find."""
        logs = (self.root / SMOKE / "logs" / "train").glob("*.log")
        began = (self.root / SMOKE / "jobs" / "plan.json").stat().st_mtime
        return {
            log.stem for log in logs if log.stat().st_mtime >= began and "validation_loss" in log.read_text()
        }

    def weights(self, member="gaussian-00"):
        return (self.root / SMOKE / "members" / member / "weights.safetensors").read_bytes()

    def record(self, key):
        return Record.load(self.root / SMOKE / "jobs" / f"{key}.json")


def start(folder, module, *words, **env):
    return subprocess.Popen(
        [sys.executable, "-m", module, *map(str, words)],
        cwd=folder,
        env=ENVIRONMENT | env,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def finish(process, code=0):
    output = process.communicate()[0]
    assert process.returncode == code, output
    return output


def jobs_in(output):
    return set(re.findall(r"^ +log: results/[^/]+/logs/(\S+)\.log$", output, re.MULTILINE))


def install(source, target):
    """Install densemble alone into `target`, and return the environment in which it is the one imported."""
    options = ("--quiet", "--no-deps", "--no-index", "--no-build-isolation")
    finish(start(target.parent, "pip", "install", *options, "--target", target, source))
    return {"PYTHONPATH": str(target)}


def install_wheel(folder):
    """By way of the source distribution, which is where files get lost."""
    finish(start(REPOSITORY, "build", "--no-isolation", "--outdir", folder))
    return install(next(folder.glob("*.whl")), folder / "site")
