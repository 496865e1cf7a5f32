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
    assert row.startswith("width") and "0.012" in row


def test_users_names_stay_text_in_a_notebook():
    page = Result("<script>")._repr_html_()
    assert "<table" in page and "<script>" not in page and page.count("&lt;script&gt;") == 5
