"""From an observation's files to its polarization."""
