import pytest

from densemble.errors import InputError
from densemble.storage.yaml_files import parse_yaml, read_yaml


def test_values_mean_what_they_look_like(tmp_path):
    path = tmp_path / "settings.yaml"
    path.write_text("\ufeffa: 1e5\r\nb: 010\r\nc: 0:30\r\nd: no\r\ne: true\r\nf:\r\ng: 360_000\r\nh: -.5\r\n")
    expected = {"a": 1e5, "b": 10, "c": "0:30", "d": "no", "e": True, "f": None, "g": 360000, "h": -0.5}
    assert read_yaml(path) == expected


def test_an_empty_file_does_not_pass_for_the_defaults(tmp_path):
    path = tmp_path / "settings.yaml"
    path.write_text("# gain: 2\n")
    assert read_yaml(path) == {}
    path.write_text("\n")
    with pytest.raises(InputError, match="the file is empty"):
        read_yaml(path)


def test_a_merged_key_may_be_overridden():
    assert parse_yaml("a: &a {x: 1, y: 2}\nb: {<<: *a, x: 3}", "text")["b"] == {"x": 3, "y": 2}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a:\n  b: 1\n  b: 2\n", "line 3: the key 'b' is already set on line 2"),
        ("a:\n\tb: 1\n", "line 2.*not tabs"),
        ("a:\u00a01\nb: 2", "no-break space"),
        ("```yaml\na: 1\n```", "delete the ``` lines"),
        ("a:1", "space after the colon"),
        ("a: !!python/name:os.getcwd", "line 1"),
        (b"a: \xb5", "UTF-8"),
    ],
)
def test_faults_are_named(text, message):
    with pytest.raises(InputError, match=message):
        parse_yaml(text, "settings.yaml")


def nested(form, levels=12):
    lines = (f"k{n}: &a{n} {form.replace('*', f'*a{n - 1}')}" for n in range(1, levels))
    return "\n".join(["k0: &a0 {x: 1}", *lines])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: &a [1, *a]", "line 1: this alias lies inside"),
        ("a: &a\n  b:\n    <<: *a", "line 3: this alias lies inside"),
        (nested("[*, *, *, *, *, *]"), "over 100,000 values"),
        (nested("{a: *, b: *, c: *, d: *, e: *}"), "over 100,000 values"),
        (nested("{<<: [*, *, *, *, *, *]}"), "over 100,000 values"),
        (nested("[*]", 100), "50 levels"),
        ("a: " + "[" * 600 + "]" * 600, "50 levels"),
    ],
    ids=range(7),
)
def test_aliases_and_nesting_without_end_are_refused(text, message):
    with pytest.raises(InputError, match=message):
        parse_yaml(text, "settings.yaml")
