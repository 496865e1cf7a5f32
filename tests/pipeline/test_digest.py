import pytest

from densemble import digest
from densemble.digest import source_digest


def test_a_digest_is_the_same_in_every_version_of_python(tmp_path):
    """Or a new Python, or a conda environment with another one, would train every member again."""
    path = tmp_path / "module.py"
    path.write_text('class A:\n    def f(self, x=0, *, y=None):\n        return f"{x:.2f}", [], y\n')
    assert source_digest(path) == "131460b47cc8e1a9"


def test_empty_and_false_values_are_told_apart(tmp_path):
    values = ("None", "0", "0.0", "False", "''", "[]", "()", "{}")
    for index, value in enumerate(values):
        (tmp_path / f"{index}.py").write_text(f"x = {value}\n")
    assert len({source_digest(path) for path in tmp_path.glob("*.py")}) == len(values)


@pytest.fixture
def package(tmp_path, monkeypatch):
    """Write modules of a made-up package, and return the digest of its `stage`."""
    monkeypatch.setattr(digest, "PACKAGE", tmp_path / "densemble")
    monkeypatch.setenv("DENSEMBLE_CACHE", str(tmp_path / "cache"))
    digest.PACKAGE.mkdir()

    def write(**modules):
        for name, text in modules.items():
            (digest.PACKAGE / f"{name}.py").write_text(text)
        digest.forget_code()
        return digest.code_digest("densemble.stage")

    yield write
    digest.forget_code()


STAGE = """
from densemble.library import scale
def run(x):
    from densemble import late
    return late.anything(scale(x))
"""
LIBRARY = """
from math import sin as wave
from densemble.effects import never_used
FACTOR, SPARE = 2, 3
TABLE = {}
TABLE["a"] = 4
def scale(x):
    cause = "negative" if x < 0 else f"{x} is large"
    column = "phi"
    if abs(x) > 9:
        log.warning("look out: %s", TABLE)
        raise InputError(f"{column}: {cause}" if x else cause)
    return FACTOR * wave(x[column])
def other(): return 5
@register(scale)
def overloaded(): return 6
"""


@pytest.mark.parametrize(
    ("old", "new", "matters"),
    [
        ("negative", "below zero", False),
        ("look out", "beware", False),
        ("{column}: {cause}", "bad {x}", False),
        ("return 5", "return 50", False),
        ("return 9", "return 90", False),
        ("FACTOR *", "FACTOR +", True),
        ("= 2, 3", "= 20, 3", True),
        ("import sin", "import cos", True),
        ('"phi"', '"psi"', True),
        ("> 9", "> 90", True),
        ("InputError", "KeyError", True),
        ("] = 4", "] = 40", True),
        ("return 6", "return 60", True),
        ("return 7", "return 70", True),
        ("set_up(8)", "set_up(80)", True),
    ],
)
def test_only_what_can_change_a_result_counts(package, old, new, matters):
    modules = {
        "stage": STAGE,
        "library": LIBRARY,
        "late": "def anything(x): return 7",
        "effects": "set_up(8)\ndef never_used(): return 9",
    }
    assert sum(text.count(old) for text in modules.values()) == 1
    before = package(**modules)
    assert (package(**{name: text.replace(old, new) for name, text in modules.items()}) != before) == matters


def test_moving_a_definition_changes_nothing(package):
    helper = "def helper(x):\n    from densemble.{} import LIMIT\n    return min(x, LIMIT)\n"
    stage = "from densemble.{} import helper\ndef run(x): return helper(x)"
    apart = package(stage=stage.format("a"), a=helper.format("b"), b="LIMIT = 3")
    layout = digest.layout_digest("densemble.stage")
    assert package(stage=stage.format("c"), c=helper.format("d"), d="LIMIT = 3\nSPARE = 4") == apart
    assert digest.layout_digest("densemble.stage") != layout
    assert package(d="LIMIT = 4") != apart


def test_swapping_two_definitions_that_read_alike_counts(package):
    stage = "from densemble.{} import f as top\nfrom densemble.{} import f as low\ndef run(): top() / low()"
    alike = "def f(): return g()\ndef g(): return X\nX = {}"
    before = package(stage=stage.format("a", "b"), a=alike.format(1), b=alike.format(2))
    assert package(stage=stage.format("b", "a")) != before


def test_a_digest_is_the_same_from_the_cache_and_from_a_damaged_one(package, tmp_path):
    fresh = package(stage=STAGE, library=LIBRARY, late="", effects="")
    layout = digest.layout_digest("densemble.stage")
    assert (package(), digest.layout_digest("densemble.stage")) == (fresh, layout)
    for kept in (files := list((tmp_path / "cache").glob("*/*"))):
        kept.write_bytes(kept.read_bytes()[:-1])
    assert files and package() == fresh
