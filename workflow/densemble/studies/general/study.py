"""The jobs of a general study."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from densemble.planning.study import file_name
from densemble.planning.tasks import Cost, Plan, Task, task
from densemble.studies.general.settings import GeneralSettings, Sample

FIGURES = ("parameters", "lambdas", "training")
_HELD_OUT = ("tuning", "closure")
_LABELLED = "labelled"


class Study(GeneralSettings):
    def plan(self) -> Plan:
        tasks = [*self._labelled_tasks(), *self._member_tasks()]
        for sample in self.samples:
            tasks += self._sample_tasks(sample)
        tasks.append(self._table_task())
        summaries = [output for each in tasks if each.rule in ("figures", "table") for output in each.outputs]
        return Plan.of(self.study, self.folder, tasks, {"all": summaries})

    def _task(
        self, rule: str, name: str, job: Mapping[str, object], outputs: list[Path], *plugins: str
    ) -> Task:
        watched = [path for key in plugins for path in self.plugins()[key]]
        cost = Cost(minutes=30, memory_mb=self.memory_mb, gpu=self.gpus and rule == "predict")
        return task(rule, name, job, outputs, cost, stage=f"general.{rule}", watched=watched)

    @property
    def _members(self) -> dict[str, Path]:
        names = (f"member-{index:02d}" for index in range(self.members))
        return {name: self.folder / "members" / name for name in names}

    @property
    def _histories(self) -> dict[str, Path]:
        return {name: folder / "history.parquet" for name, folder in self._members.items()}

    def _examples(self, name: str, part: str) -> Path:
        return self.folder / "examples" / name / f"{part}.parquet"

    def _predictions(self, name: str, part: str) -> dict[str, Path]:
        return {
            member: self.folder / "predictions" / name / f"{member}-{part}.parquet"
            for member in self._members
        }

    def _fits(self, sample: Sample) -> Path:
        return self.folder / "fits" / file_name(sample.name)

    def _data_tasks(self, name: str, sample: Sample | None, reading: Mapping[str, object]) -> Iterator[Task]:
        files = sample.files if sample else self.labelled
        if self.example:
            files = (self.folder / "simulated" / f"{name}.npz",)
            count, truth = (sample.count, sample.truth) if sample else (self.example.labelled, None)
            job = {
                "example": self.example.name,
                "seed": self.seed,
                "name": name,
                "count": count,
                "truth": truth,
            }
            yield self._task("example", name, job | {"output": files[0]}, [*files])
        output = self.folder / "examples" / name
        yield self._task(
            "prepare", name, {"files": files, "inputs": self.inputs, **reading, "output": output}, [output]
        )

    def _labelled_tasks(self) -> Iterator[Task]:
        return self._data_tasks(
            _LABELLED, None, {"label": self.label, "split": self.split, "seed": self.seed}
        )

    def _member_tasks(self) -> Iterator[Task]:
        plugins = self.plugins()
        cost = Cost(self.training_minutes, self.memory_mb, self.training_threads, self.gpus)
        for name, output in self._members.items():
            job = {
                "name": name,
                "seed": self.seed,
                "member": self.member,
                "prior": self.folder / "examples" / _LABELLED / "prior.json",
                "plugins": plugins["network"] + plugins["penalty"],
                **{part: self._examples(_LABELLED, part) for part in ("training", "validation")},
                "output": output,
            }
            context = {
                "checkpoint": self.folder / "checkpoints" / f"{name}.safetensors",
                "progress": self.folder / "progress" / f"{name}.json",
            }
            yield task("train", name, job, [output], cost, stage="general.train", context=context)
        yield self._predict_task(_LABELLED, _HELD_OUT)

    def _predict_task(self, name: str, parts: tuple[str, ...]) -> Task:
        files = [
            {"member": self._members[member], "examples": self._examples(name, part), "output": output}
            for part in parts
            for member, output in self._predictions(name, part).items()
        ]
        job = {"files": files, "feature": self.feature}
        return self._task("predict", name, job, [self.folder / "predictions" / name], "network")

    def _sample_tasks(self, sample: Sample) -> Iterator[Task]:
        name = file_name(sample.name)
        own, folder = f"sample-{name}", self.folder / "posteriors" / name
        yield from self._data_tasks(own, sample, {"covariates": self.density.covariates})
        yield self._predict_task(own, ("sample",))

        parts = {
            part: {
                "examples": self._examples(source, part),
                "predictions": self._predictions(source, part),
                "output": folder / f"{part}.parquet",
            }
            for part, source in {"sample": own, **dict.fromkeys(_HELD_OUT, _LABELLED)}.items()
        }
        common = {"seed": self.seed, "density": self.density}
        job = {
            **common,
            "feature": self.feature,
            "ensemble": self.ensemble,
            "histories": self._histories,
            **parts,
        }
        yield self._task("gather", name, job, [folder], "density")

        job = {
            **common,
            "weighting": self.weighting,
            "replicates": self.replicates,
            "sample": parts["sample"]["output"],
            **{
                part: {"examples": parts[part]["examples"], "posteriors": parts[part]["output"]}
                for part in _HELD_OUT
            },
            "output": self._fits(sample),
        }
        yield self._task("fit", name, job, [self._fits(sample)], "density", "weighting")

        figures = {figure: self.folder / "figures" / name / f"{figure}.png" for figure in FIGURES}
        job = {"truth": sample.truth, "fits": self._fits(sample), "histories": self._histories, **figures}
        yield self._task("figures", name, job, list(figures.values()))

    def _table_task(self) -> Task:
        samples = [
            {"name": each.name, "truth": each.truth, "fits": self._fits(each)} for each in self.samples
        ]
        endings = {"parquet": "parquet", "csv": "csv", "markdown": "md"}
        tables = {key: self.folder / f"table.{ending}" for key, ending in endings.items()}
        job = {"samples": samples, "simulated": self.example is not None, **tables}
        return self._task("table", "", job, list(tables.values()))
