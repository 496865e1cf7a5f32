"""The Level-1 names of what `Tracks.events` holds, each with its FITS format and unit."""

from densemble.tracks.batch import WINDOW

WINDOW_COLUMNS = dict(zip(WINDOW, ("MIN_CHIPX", "MAX_CHIPX", "MIN_CHIPY", "MAX_CHIPY"), strict=True))
EVENT_COLUMNS = {"trg_id": ("TRG_ID", "J", None), "time": ("TIME", "D", "s")}
# What the mission's pipeline found, for its cuts and its position. They are read, and never written.
STATUS = "mission_status"
MISSION_COLUMNS = {
    "mission_fraction": "EVT_FRA",
    "mission_pixels": "NUM_PIX",
    "mission_border": "TRK_BORD",
    "mission_x": "ABSX",
    "mission_y": "ABSY",
}
TRUTH_COLUMNS = {
    "true_energy": ("ENERGY", "E", "keV"),
    "true_phi": ("PE_PHI", "E", "rad"),
    "true_theta": ("PE_THET", "E", "rad"),
    "true_x": ("ABS_X", "E", "mm"),
    "true_y": ("ABS_Y", "E", "mm"),
    "true_z": ("ABS_Z", "E", "mm"),
    "true_gain": ("REL_GAIN", "E", None),
}
