"""Clara kernel densities, bandwidths and azimuthal moments."""
