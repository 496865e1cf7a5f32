"""The FITS keywords that describe an observation, which downstream tools need."""

from datetime import datetime, timedelta
from typing import Any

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
