import io
import sys
from dataclasses import dataclass

import pandas as pd

from densemble.statistics.tabular import Tabular


@dataclass(frozen=True)
class Result(Tabular):
    name: str

    def table(self):
        return pd.DataFrame({"value": [1.23456], "error": [0.0123], self.name: [self.name]}, [self.name])

    def heading(self):
        return f"Fit of {self.name}"

    def remarks(self):
        return [f"{self.name} is at its bound"]


def test_a_dataclass_prints_its_table_between_heading_and_remarks():
    heading, _, row, remark = repr(Result("width")).splitlines()
    assert (heading, remark) == ("Fit of width", "width is at its bound")
    assert row.startswith("width") and "1.235 ± 0.012" in row


def test_users_names_stay_text_in_a_notebook():
    page = Result("<script>")._repr_html_()
    assert "<table" in page and "<script>" not in page and page.count("&lt;script&gt;") == 5


def test_printing_survives_a_latin_1_terminal(monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(terminal := io.BytesIO(), "latin-1"))
    print(Result("χ²"), flush=True)
    assert "1.235 ± 0.012" in terminal.getvalue().decode("latin-1")


def test_angles_pair_with_their_errors_and_a_missing_value_has_none():
    class Angles(Tabular):
        def table(self):
            return pd.DataFrame({"angle_deg": [30.04, None], "angle_error_deg": [1.5, None]})

    assert repr(Angles()).split()[1:] == ["angle_deg", "0", "30.0", "±", "1.5", "1", "nan"]
