from densemble.ensemble.history import choose_members, write_history
from densemble.ensemble.settings import Choice


def test_top_error_ranks_members_by_the_weights_that_they_kept(tmp_path):
    # (loss, error) at each check. The first check is of the untrained network, whose weights are never kept.
    curves = {
        "a": [(0, 0), (1, 5), (2, 0)],
        "b": [(9, 9), (1, 3), (2, 9)],
        "c": [(9, 9), (2, 9), (1, 4)],
    }
    for name, curve in curves.items():
        write_history(tmp_path / name, [{"validation_loss": a, "validation_error": b} for a, b in curve], {})
    members = [tmp_path / name for name in curves]
    assert choose_members(Choice(size=2, choice="top-error"), members, seed=0) == ["b", "c"]
