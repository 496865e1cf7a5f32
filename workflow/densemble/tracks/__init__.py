"""The detector: lattice, Level-1 files, clustering, moment analysis and simulation."""
