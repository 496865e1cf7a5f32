"""The whole command on Level-2 lists with phases, in which a fifth of the events are a pulsar's."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks._flight import CENTRE, write_level2
from benchmarks._timing import time_command
from benchmarks._xpobssim import NOT_SET, is_installed, responses

CLOCK = "CPU seconds on one thread, with start-up"
START = 2.27e8


def write_list(path, count, start, rng):
    pulsed = rng.random(count) < 0.2
    radius = np.where(pulsed, 3.5 * np.sqrt(rng.random(count) ** -1.4 - 1), 60 * np.sqrt(rng.random(count)))
    place, stokes = np.array([radius, np.full(count, 2)]) * np.exp(2j * np.pi * rng.random((2, count)))
    time, energy = start + np.sort(rng.uniform(0, count / 20, count)), 1.5 + rng.exponential(1.2, count)
    more = {"PHASE": ("E", np.where(pulsed, rng.normal(0.4, 0.08, count) % 1, rng.random(count)))}
    return write_level2(path, time, energy, stokes, (CENTRE + place).real, (CENTRE + place).imag, more=more)


def row(case, paths, *options):
    files = [word for name, (path,) in responses(1).items() for word in (f"--{name}", path)]
    timing = time_command("polarization", *paths, *files, *options, threads=1)
    return {"case": case, "CPU s": timing.cpu, "peak MB": timing.peak_mb}


def run():
    if not is_installed():
        return NOT_SET
    rng, nebula = np.random.default_rng(0), ("--point-source", "--nebula")
    with TemporaryDirectory() as name:
        million = [write_list(Path(name, "million.fits"), 10**6, START, rng)]
        many = [write_list(Path(name, f"{n}.fits"), 5 * 10**6, START + n * 3e5, rng) for n in range(10)]
        return [
            row("a million events, without weights", million),
            row("a million events, --point-source", million, "--point-source"),
            row("a million events, --nebula", million, *nebula),
            row("50 million events, --nebula", many, *nebula),
        ]
