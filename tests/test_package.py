"""Rules that hold for the package as a whole."""

import ast
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from densemble.digest import PACKAGE

ROOT = Path(__file__).parents[1]
# A part imports only from itself and from earlier rows, as docs/architecture.md says.
LAYERS = [
    {"__init__", "errors"},
    {"caches"},
    {"settings", "digest", "parallel", "plugins"},
    {"compiled"},
    {"storage"},
    {"statistics"},
    {"tracks", "ensemble", "likelihood", "kde", "planning"},
    {"unfolding"},
    {"polarimetry", "general"},
    {"table_fit"},
    {"plots"},
    {"stages", "studies", "adaptation"},
    {"commands", "cli"},
    {"__main__"},
]


def test_imports_point_one_way():
    depth = {part: index for index, layer in enumerate(LAYERS) for part in layer}
    wrong = []
    for path in set(PACKAGE.rglob("*.py")) - {PACKAGE / "__init__.py"}:
        own = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("densemble."):
                other = node.module.split(".")[1]
                if other != own and depth[other] >= depth[own]:
                    wrong.append(f"{path.relative_to(PACKAGE)} imports {node.module}")
    assert not wrong


def test_help_imports_no_large_library():
    command = [sys.executable, "-X", "importtime", "-m", "densemble", "--help"]
    imported = subprocess.run(command, capture_output=True, text=True, check=True).stderr.split()
    assert "click" in imported
    assert not {"numpy", "pydantic", "snakemake"} & set(imported)


def test_jobs_that_start_together_compile_once_and_outside_the_package(tmp_path):
    code = (
        "import numpy as np; from densemble.tracks.ragged import gather;"
        "gather(np.arange(5), np.array([1]), np.array([0, 2]));"
        "print(len(gather.stats.cache_misses))"
    )
    environment = os.environ | {"DENSEMBLE_CACHE": str(tmp_path)}
    jobs = [
        subprocess.Popen([sys.executable, "-c", code], env=environment, stdout=subprocess.PIPE)
        for _ in range(3)
    ]
    assert sorted(int(job.communicate()[0]) for job in jobs) == [0, 0, 1]
    assert list(tmp_path.rglob("*.nbc"))
    assert not list(PACKAGE.rglob("*.nbc"))


def test_compiled_loops_run_in_a_forked_worker():
    code = (
        "import multiprocessing, numpy as np; from densemble.tracks.ragged import gather\n"
        "def work(size): return gather(np.arange(size), np.array([1]), np.array([0, 2])).tolist()\n"
        "with multiprocessing.get_context('fork').Pool(1) as pool: print(pool.apply(work, [5]))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[1, 2]\n"


def test_an_unusable_cache_names_the_way_on(tmp_path):
    (tmp_path / "home").touch()
    command = [sys.executable, "-m", "densemble", "reconstruct", "--help"]
    environment = os.environ | {"DENSEMBLE_CACHE": str(tmp_path / "home" / "cache")}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 2 and "name a folder in DENSEMBLE_CACHE" in done.stderr


def gather_in_a_new_process(prelude="", **environment):
    """What a compiled loop returns, and how often it had to be compiled."""
    code = (
        f"{prelude}\nimport numpy as np; from densemble.tracks.ragged import gather\n"
        "print(gather(np.arange(5), np.array([1]), np.array([0, 2])).tolist(),"
        "len(gather.stats.cache_misses))"
    )
    environment = os.environ | {name: str(value) for name, value in environment.items()}
    return subprocess.check_output(
        [sys.executable, "-c", code], env=environment, text=True, timeout=100
    ).strip()


def test_a_damaged_file_in_the_cache_is_compiled_again(tmp_path):
    gather_in_a_new_process(DENSEMBLE_CACHE=tmp_path)
    [index], [machine_code] = tmp_path.rglob("*.nbi"), tmp_path.rglob("*.nbc")
    data = machine_code.read_bytes()
    for path, damaged in ((index, b""), (machine_code, data[:500] + bytes(2000) + data[2500:])):
        path.write_bytes(damaged)
        assert gather_in_a_new_process(DENSEMBLE_CACHE=tmp_path) == "[1, 2] 1"
    assert gather_in_a_new_process(DENSEMBLE_CACHE=tmp_path) == "[1, 2] 0"


def test_a_copy_of_the_package_shares_the_compiled_loops(tmp_path):
    gather_in_a_new_process()
    shutil.copytree(PACKAGE, tmp_path / "densemble", copy_function=shutil.copy)
    prelude = f"import densemble; assert densemble.__file__.startswith({str(tmp_path)!r})"
    assert gather_in_a_new_process(prelude, PYTHONPATH=tmp_path) == "[1, 2] 0"


def test_a_home_without_locks_that_cannot_be_written(tmp_path):
    (tmp_path / "home").touch()
    no_locks = "import fcntl\ndef refuse(*_): raise OSError(524, 'Unknown error')\nfcntl.flock = refuse"
    places = {"HOME": tmp_path / "home", "TMPDIR": tmp_path, "XDG_CACHE_HOME": "", "DENSEMBLE_CACHE": ""}
    assert gather_in_a_new_process(no_locks, **places) == "[1, 2] 1"
    assert list(tmp_path.glob("densemble-*/**/*.nbc"))


def test_a_second_thread_waits_for_numbas_extensions(tmp_path):
    """It would compile against half-filled tables."""
    (described := tmp_path / "slow-1.dist-info").mkdir()
    (described / "METADATA").write_text("Name: slow\nVersion: 1\n")
    (described / "entry_points.txt").write_text("[numba_extensions]\ninit = slow:init\n")
    (tmp_path / "slow.py").write_text(
        "import threading, time\nbegun, order = threading.Event(), []\n"
        "def init(): begun.set(); time.sleep(1.5); order.append('extension')"
    )
    code = (
        "import threading, slow, numba, densemble.compiled\n"
        "first, second = numba.njit(lambda: 1), numba.njit(lambda: 2)\n"
        "second.compile = lambda types, real=second.compile: (slow.order.append('compile'), real(types))[1]\n"
        "threading.Thread(target=first).start(); slow.begun.wait(60); second(); print(*slow.order)"
    )
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    assert (
        subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
        == "extension compile\n"
    )


def test_links_in_the_docs_lead_somewhere():
    broken = []
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            target = page.parent / name if name else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {name}#{anchor}")
    assert not broken


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}
