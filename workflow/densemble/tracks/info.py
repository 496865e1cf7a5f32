"""What a track file says about itself, whatever its format, and the FITS keywords of its observation."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from datetime import datetime, timedelta
from typing import Any, Self


@dataclass(frozen=True)
class TrackInfo:
    """Plain values only, so that it can go into JSON. None means that the file does not say."""

    events: int
    threshold: float | None = None  # zero suppression, ADC counts
    good_times: list[list[float]] | None = None  # [start, stop] in seconds
    detector_unit: str | None = None  # such as "DU1"
    keywords: dict[str, Any] = field(default_factory=dict)  # the FITS keywords that describe the observation
    simulated: bool = False
    simulation: dict[str, Any] | None = None  # `source`, `detector` and `seed`, from densemble's simulator
    equalized: bool = False  # the pixels are the mission's gain-equalized ones

    def provenance(self) -> dict[str, Any]:
        """What `write_tracks` needs to pass all this on to another file."""
        return {name: value for name, value in asdict(self).items() if name != "events"}

    @classmethod
    def from_provenance(cls, events: int, provenance: Mapping[str, Any]) -> Self:
        known = {item.name for item in fields(cls)} - {"events"}
        return cls(events, **{name: value for name, value in provenance.items() if name in known})


OBSERVATION_KEYWORDS = (
    *(
        "TELESCOP",
        "INSTRUME",
        "DETNAM",
        "DET_ID",
        "OBS_ID",
        "OBJECT",
        "RA_OBJ",
        "DEC_OBJ",
        "RA_PNT",
        "DEC_PNT",
    ),
    *("TSTART", "TSTOP", "TELAPSE", "ONTIME", "LIVETIME", "EXPOSURE", "DEADC", "DEADAPP"),
    *("TIMESYS", "TIMEUNIT", "TIMEREF", "MJDREFI", "MJDREFF", "TIMEZERO", "DATE-OBS", "DATE-END"),
)
MISSION_START = datetime(2017, 1, 1)


def mission_keywords(start: float, stop: float) -> dict[str, Any]:
    """The keywords of an unbroken IXPE exposure with no dead time, between two mission times."""
    return {
        "TELESCOP": "IXPE",
        "INSTRUME": "GPD",
        "TSTART": start,
        "TSTOP": stop,
        **dict.fromkeys(("TELAPSE", "ONTIME", "LIVETIME"), stop - start),
        "DEADC": 1.0,
        "DEADAPP": False,
        "TIMESYS": "TT",
        "TIMEUNIT": "s",
        "TIMEREF": "LOCAL",
        "MJDREFI": 57754,
        "MJDREFF": 0.00080074074074,
        "TIMEZERO": 0.0,
        "DATE-OBS": (MISSION_START + timedelta(seconds=start)).isoformat(timespec="milliseconds"),
        "DATE-END": (MISSION_START + timedelta(seconds=stop)).isoformat(timespec="milliseconds"),
    }
