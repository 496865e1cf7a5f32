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
