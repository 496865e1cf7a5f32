"""Stages of the simulated examples, which no analysis of real data runs."""
