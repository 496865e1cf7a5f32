"""Finished members, each under a digest of the code, settings and data that made it.

Snakemake deletes a job's outputs before it runs the job. It knows nothing of this folder, so no rerun costs
a training that was done before.
"""

import hashlib
import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from densemble.storage.atomic import atomic_folder

_SEAL_FILE = "seal.json"


@dataclass(frozen=True)
class Seal:
    """The file in a member's folder that says what made the member, and shows whether it is intact."""

    digest: str
    """A digest of the code, settings and data of its training."""
    content: str
    """A checksum of the folder's other files."""
    accepted: bool = False
    """Whether `--touch` filed it under `digest`, although other code, settings or data trained it."""


def intact_seal(folder: Path) -> Seal | None:
    try:
        seal = Seal(**json.loads((folder / _SEAL_FILE).read_bytes()))
    except (FileNotFoundError, ValueError, TypeError):
        return None
    return seal if seal.content == _content(folder) else None


def copy_member(source: Path, target: Path) -> None:
    with atomic_folder(target) as folder:
        _copy_files(source, folder)


@dataclass(frozen=True)
class Vault:
    """Every finished version of one member, each in a folder named by its digest."""

    folder: Path

    def find(self, digest: str) -> Seal | None:
        return intact_seal(self.folder / digest)

    @contextmanager
    def adding(self, digest: str, accepted: bool = False) -> Iterator[Path]:
        """Yield an empty folder to write the member in."""
        with atomic_folder(self.folder / digest) as folder:
            yield folder
            (folder / _SEAL_FILE).write_text(json.dumps(vars(Seal(digest, _content(folder), accepted))))

    def keep(self, member: Path, accepted_as: str | None = None) -> None:
        """Copy `member` in under its own digest, unless it is here already, and also under `accepted_as`."""
        seal = intact_seal(member)
        if not (member / _SEAL_FILE).exists() and _files(member):
            seal = Seal(f"unsealed-{_content(member)[:12]}", "")
        if not seal:
            return
        for digest, accepted in ((seal.digest, seal.accepted), (accepted_as, True)):
            if digest and not self.find(digest):
                with self.adding(digest, accepted) as folder:
                    _copy_files(member, folder)


def _files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("[!.]*") if path.is_file())


def _copy_files(source: Path, target: Path) -> None:
    for file in _files(source):
        shutil.copyfile(file, target / file.name)


def _content(folder: Path) -> str:
    digest = hashlib.sha256()
    for file in _files(folder):
        if file.name != _SEAL_FILE:
            digest.update(file.name.encode() + hashlib.sha256(file.read_bytes()).digest())
    return digest.hexdigest()
