"""Find the responses of I, Q and U spectra: the user's, those that their headers name, or the CALDB's."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path, PureWindowsPath

import numpy as np

from densemble.errors import InputError
from densemble.polarimetry.observation.caldb import Library
from densemble.polarimetry.observation.exposure import Exposure
from densemble.polarimetry.observation.response_files import KINDS, Kind, ResponseFile, Responses
from densemble.polarimetry.observation.spectrum_files import Spectrum, files_in


def weights_of(intensity: Spectrum) -> str:
    """The column that weighted the events, or "NONE"."""
    if stated := str(intensity.header.get("STOKESWT", "")).strip().upper():
        return "NONE" if stated in ("NONE", "UNWEIGHTED") else "W_MOM"
    whole = np.allclose(intensity.counts, intensity.counts.round(), rtol=1e-5, atol=1e-3)
    return "NONE" if whole and "alpha075" not in (intensity.name_of("ANCRFILE") or "") else "W_MOM"


def responses_of(
    spectra: Sequence[Spectrum],
    exposure: Exposure,
    given: Sequence[ResponseFile],
    library: Library,
    notes: list[str],
) -> Responses:
    """An MRF and its ARF come from one source, since their ratio is the modulation factor only then."""
    found, matrix = None, None
    for source, files in _sources(spectra, exposure, given, library):
        strict = source == "given"
        matrix = matrix or _only(files, "rmf", exposure, library if strict else None)
        factor, modulated, area = (
            None if found else _only(files, kind, exposure, library if strict else None)
            for kind in ("modf", "mrf", "arf")
        )
        if modulated and area:
            found = _paired(modulated, area)
        elif factor:
            found = Responses(factor)
        elif modulated and strict:
            raise InputError(
                f"{modulated.path}: an MRF holds the modulation factor only with its ARF; give that too"
            )
        if found and source == "beside" and (modulated or factor):
            notes.append(
                f"The spectra name no response that is here, so {found.modulation.path} beside them is used."
            )
        if found and matrix:
            break
    if found is None:
        if library.caldb is None:
            raise InputError(
                f"{exposure.path}: the ARF and MRF "
                f"({', '.join(str(s.name_of('ANCRFILE')) for s in spectra[:2])} in the headers) are not "
                "here; give them and the RMF with the spectra, or give --caldb DIR"
            )
        found = Responses(*library.modulation_in_caldb(exposure, exposure.weights))
    _check_weights(spectra[0], found.modulation)
    in_caldb = "NONE" if exposure.weights == "NONE" else "W_MOM"
    return replace(found, matrix=matrix or library.find("rmf", exposure, weights=in_caldb))


def _sources(
    spectra: Sequence[Spectrum], exposure: Exposure, given: Sequence[ResponseFile], library: Library
) -> Iterator[tuple[str, Sequence[ResponseFile]]]:
    keywords = [(spectrum, keyword) for spectrum in spectra for keyword in ("ANCRFILE", "RESPFILE")]
    yield "given", given
    yield "named", [*map(ResponseFile.open, {*filter(None, (s.named(keyword) for s, keyword in keywords))})]
    if library.caldb:
        names = {PureWindowsPath(spectrum.name_of(keyword) or "").name for spectrum, keyword in keywords}
        yield (
            "named",
            [ResponseFile.open(file.path) for file in library.caldb.files if file.path.name in names],
        )
    beside = map(ResponseFile.open, files_in(exposure.path.parent, "response"))
    yield "beside", [file for file in beside if file.weights in (None, exposure.weights)]


def _only(
    files: Sequence[ResponseFile], kind: Kind, exposure: Exposure, library: Library | None
) -> ResponseFile | None:
    """With a `library`, files that do not suit are refused; otherwise they are passed over."""
    own = list({file.path.resolve(): file for file in files if file.kind == kind}.values())
    if own and library:
        return library.among(own, exposure)
    own = [file for file in own if file.unit == exposure.unit or None in (file.unit, exposure.unit)]
    return own[0] if len(own) == 1 else None


def _paired(modulated: ResponseFile, area: ResponseFile) -> Responses:
    def scheme(file: ResponseFile) -> tuple[object, ...]:
        # ixpecalcarf leaves its version in the areas that it has corrected for the aperture.
        return file.is_simple, file.is_gray, file.start, "SOFTVER" in file.header

    responses = Responses(modulated, area)
    unlike = len({file.weights for file in (modulated, area)} - {None}) > 1 or scheme(modulated) != scheme(
        area
    )
    if unlike or not 0.05 < responses.factor(np.array([4.0]))[0] < 0.9:
        raise InputError(
            f"{modulated.path} and {area.path}: are not the {KINDS['mrf']} and {KINDS['arf']} of one epoch, "
            "filter, aperture and kind of weight; give the pair that belongs to the spectra"
        )
    return responses


def _check_weights(intensity: Spectrum, modulation: ResponseFile) -> None:
    stated = "W_MOM" if "alpha075" in modulation.path.name else modulation.weights
    if stated and "STOKESWT" in intensity.header and (stated == "NONE") != (weights_of(intensity) == "NONE"):
        raise InputError(
            f"{modulation.path}: holds for the weights {stated}, but {intensity.path} has STOKESWT = "
            f"{intensity.header['STOKESWT']}; give the responses that belong to it"
        )


def given_responses(paths: Sequence[Path]) -> list[ResponseFile]:
    files = [ResponseFile.open(path) for path in dict.fromkeys(paths)]
    if unknown := [file.path for file in files if file.kind not in ("modf", "mrf", "arf", "rmf")]:
        raise InputError(f"{unknown[0]}: is no ARF, MRF, RMF or modulation factor; leave it out")
    return files
