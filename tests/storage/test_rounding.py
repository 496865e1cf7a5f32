import pytest

from densemble.storage.rounding import with_error


@pytest.mark.parametrize(
    ("value", "error", "text"),
    [
        (90.63303, 0.03009, "90.633 ± 0.030"),
        (1234.5, 270, "1234 ± 270"),
        (1.23456e12, 3.4e9, "1234600000000 ± 3400000000"),
        (1.2341e-15, 2.34e-17, "1.234e-15 ± 2.3e-17"),
        (0.5, 0, "0.5 (fixed)"),
    ],
)
def test_a_value_is_rounded_to_its_error(value, error, text):
    assert with_error(value, error) == text
