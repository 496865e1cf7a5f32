"""X-ray polarimetry: track networks, figure of merit, calibration and exports."""
