"""From Level-1 files to the copies that HEASoft's chain takes further."""

from collections.abc import Sequence
from pathlib import Path

from densemble.errors import InputError
from densemble.polarimetry.exports.level1_copy import copy_name, write_level1_copy
from densemble.polarimetry.model import load_model
from densemble.polarimetry.reconstruct import reconstruct_file
from densemble.tracks.files import track_info


def export_level1_copies(
    files: Sequence[Path], folder: Path, model: Path | None = None, line: float | None = None
) -> list[Path]:
    """Write NAME_nn.fits and the events NAME_nn.parquet for each file, and return the events' paths."""
    copies = [folder / copy_name(file) for file in files]
    for file, copy in zip(files, copies, strict=True):
        if file.suffix.lower() == ".parquet":
            raise InputError(f"{file}: a Level-1 copy is made from a Level-1 FITS file; give that")
        if copies.count(copy) > 1:
            raise InputError(
                f"{file}: another input has the same name, and so would their copies; rename one"
            )
        track_info(file)
    network = load_model(model)
    for file, copy in zip(files, copies, strict=True):
        reconstruct_file(file, copy.with_suffix(".parquet"), network, line=line)
        write_level1_copy(file, copy.with_suffix(".parquet"), copy)
    return [copy.with_suffix(".parquet") for copy in copies]
