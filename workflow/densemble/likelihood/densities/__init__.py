"""The densities, as CasADi expressions in unknowns that are scaled to the data."""
