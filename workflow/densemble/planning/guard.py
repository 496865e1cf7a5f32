"""The stale and damaged results that Snakemake cannot see, found from the jobs' own records.

Snakemake goes by file times and by `.snakemake/`. So it would pass a truncated output, an input that was
replaced by an older file, a setting that changed while that folder was lost, and an edit during a job.
"""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from densemble.planning.calls import Call
from densemble.planning.contents import Content, content_of
from densemble.planning.records import Record, record_path
from densemble.storage.atomic import write_text

# Saves reading a large file again at every start, once its times have changed.
_DIGESTS = Path(".snakemake", "densemble", "digests.json")


class Guard:
    def __init__(self, calls: Iterable[Call]) -> None:
        """`calls` are all the jobs of the DAG."""
        self._records = {call.key: Record.load(record_path(call.folder, call.key)) for call in calls}
        self._made = {
            path: content
            for record in filter(None, self._records.values())
            for path, content in record.outputs.items()
        }
        self._known: dict[str, Content] = {}
        with suppress(OSError, ValueError):
            self._known = {path: Content(*known) for path, known in json.loads(_DIGESTS.read_bytes()).items()}

    def faults(self, call: Call, settings: bool = True, inputs: bool = True) -> Iterator[str]:
        """Why a job's result cannot be trusted. The flags say which kinds of change count."""
        record = self._records[call.key]
        if record and record.state != "done":
            yield "it did not run to its end"
        if settings and not (record and record.recipe == call.recipe()):
            yield "its settings or code changed, or its record is missing"
        if not record:
            return
        for path, written in record.outputs.items():
            # An output that is gone as a whole is left to Snakemake, which makes it again if needed.
            if Path(path).exists() and self._content(path, written).digest != written.digest:
                yield f"{path} is damaged, or was changed"
        for path, read in record.inputs.items() if inputs else ():
            now = self._made.get(path) or (self._content(path, read) if Path(path).exists() else read)
            if now.digest != read.digest:
                yield f"{path} changed"

    def accept(self, call: Call) -> None:
        """Record that a job's result stands for the present settings, code and inputs, as --touch asks."""
        record = self._records[call.key] or Record()
        present = [path for path in call.outputs if Path(path).exists()]
        if not (present or record.state == "done"):
            return
        record.call, record.recipe, record.state = asdict(call), call.recipe(), "done"
        record.outputs = record.outputs or {path: self._content(path) for path in present}
        record.inputs = {
            path: self._made.get(path) or self._content(path, record.inputs.get(path))
            for path in {*call.inputs, *record.inputs}
            if path in self._made or Path(path).exists()
        }
        record.save(record_path(call.folder, call.key))

    def save_digests(self) -> None:
        with suppress(OSError):
            write_text(_DIGESTS, json.dumps(self._known))

    def _content(self, path: str, recorded: Content | None = None) -> Content:
        self._known[path] = content_of(path, self._known.get(path), recorded)
        return self._known[path]
