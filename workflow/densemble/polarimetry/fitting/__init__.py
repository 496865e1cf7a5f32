"""Models of how a source's polarization changes, fitted by the likelihood in `observation.cells`."""
