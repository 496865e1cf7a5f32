"""Snakemake's command, forked from a process that has imported it already, which saves a second a run.

That process never imports densemble, so each run still loads the code of its own checkout.
"""

import multiprocessing
import os
from tempfile import NamedTemporaryFile

_SERVER = multiprocessing.get_context("forkserver")
_SERVER.set_forkserver_preload(["snakemake.cli", "pydantic.main"])


def snakemake(folder, words, environment):
    """The exit status and the output."""
    with NamedTemporaryFile("r") as log:
        process = _SERVER.Process(target=_run, args=(folder, list(map(str, words)), environment, log.name))
        process.start()
        process.join()
        return process.exitcode, log.read()


def _run(folder, words, environment, log):
    from snakemake.cli import main

    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    for stream in (1, 2):
        os.dup2(os.open(log, os.O_WRONLY | os.O_APPEND), stream)
    main(words)
