"""What the rules in workflow/rules/ are written with."""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from densemble.planning.calls import Call, plain, stage_code
from densemble.planning.slurm import Cost, has_gpu, placement, time_and_memory
from densemble.planning.study import StudySettings

# The text holds no path of this installation, or Snakemake would rerun every job when that moves.
# With exec, a signal cannot end the shell, and so the job, before the stage has saved its work.
# The rule's name is in braces because `--lint` takes a bare {rule} for an untracked variable.
RUN_STAGE = (
    'exec env PYTHONPATH="$DENSEMBLE_PATH" "$DENSEMBLE_PYTHON" -P -m densemble.stages'
    " --rule {{{rule}}} --threads {threads} > {log:q} 2>&1 <<'END'\n"
    "({params.job},\n{params.settings})\nEND\n"
)


def stage_params(
    study: StudySettings,
    stage: str,
    *,
    uses: Any = (),
    context: Mapping[str, Any] | None = None,
    partial: bool = False,
    **settings: Any,
) -> dict[str, Callable[..., Any]]:
    """The params of a rule whose shell command is RUN_STAGE; see `Call` for the arguments.

    Each value may be a function of the wildcards. Snakemake reruns a job whose `settings` or `code` change.
    """

    def job(wildcards: Any, input: Any, output: Any, resources: Any) -> dict[str, Any]:
        named = {
            name: [files] if isinstance(files, str) else files
            for name, files in (*input.items(), *output.items())
        }
        return {
            "stage": stage,
            "wildcards": list(wildcards),
            "folder": str(study.folder),
            "context": plain(_at(context or {}, wildcards)),
            "files": {name: list(map(str, files)) for name, files in named.items() if files},
            "inputs": list(dict.fromkeys(map(str, input))),
            "outputs": list(map(str, output)),
            "uses": _used(uses, wildcards),
            "gpu": has_gpu(resources),
            "partial": partial,
        }

    return {
        "settings": lambda wildcards: plain(_at(settings, wildcards)),
        "code": lambda wildcards: stage_code(stage, _used(uses, wildcards)),
        "job": job,
    }


def call_of(job: Any) -> Call | None:
    """The call of one of Snakemake's jobs; None for a job that runs no stage."""
    if job.rule.shellcmd != RUN_STAGE:
        return None
    return Call(rule=job.rule.name, settings=job.params.settings, **job.params.job)


def job_resources(study: StudySettings, cost: Any = None, gpu: bool = False) -> dict[str, Any]:
    """A rule's resources, from a `Cost` or a function of the wildcards that gives one."""

    def request(wildcards: Any, attempt: int) -> Any:
        return time_and_memory(_at(cost, wildcards) or Cost(), study.cluster, attempt)

    return placement(study.cluster, gpu) | {
        "runtime": lambda wildcards, attempt: request(wildcards, attempt).minutes,
        "mem_mb": lambda wildcards, attempt: request(wildcards, attempt).memory_mb,
    }


def own_files(*values: Any) -> list[str]:
    """Every path in these settings, as inputs.

    Snakemake takes {x} and <x> in a name for placeholders, so such a file is left out. A stage that has it
    among its settings still gets it, and still runs again when it changes.
    """
    paths: list[str] = []
    plain(values, paths)
    return [path for path in dict.fromkeys(paths) if not re.search(r"\{.*\}|<.*>", path)]


def one_of(names: Iterable[str]) -> str:
    """A wildcard constraint that allows just these names."""
    return "|".join(map(re.escape, names)) or "(?!)"


def _used(uses: Any, wildcards: Any) -> list[str]:
    return plain(_at(uses, wildcards))


def _at(value: Any, wildcards: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _at(item, wildcards) for key, item in value.items()}
    return value(wildcards) if callable(value) else value
