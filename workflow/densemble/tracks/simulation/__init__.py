"""A Monte Carlo model of the Gas Pixel Detector, from the photon to the pixels."""
