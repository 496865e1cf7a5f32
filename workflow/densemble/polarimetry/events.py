"""The stored forms of reconstructed events."""

from densemble.storage.formats import Format

EVENTS = Format("events", 1)
PREDICTIONS = Format("predictions", 1)

UNITS = {
    name: unit
    for unit, names in {
        "s": ["time"],
        "ADC": ["pha"],
        "rad": ["phi_first", "phi_moments", "phi", "true_phi", "true_theta"],
        "mm": ["x_moments", "y_moments", "x", "y", "true_x", "true_y", "true_z"],
        "mm2": ["m2l", "m2t"],
        "keV": ["energy", "true_energy"],
    }.items()
    for name in names
}
