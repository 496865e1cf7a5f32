"""A study's table of results, in its three forms."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

from densemble.settings import Settings
from densemble.storage.atomic import write_text
from densemble.storage.columns import join
from densemble.storage.formats import Format
from densemble.storage.parquet import Columns, write_columns
from densemble.storage.tables import write_table


class ResultFiles(Settings):
    parquet: Path
    csv: Path
    markdown: Path

    def write(
        self,
        parts: Sequence[Columns],
        form: Format,
        provenance: Mapping[str, Any],
        page: Callable[[list[dict[str, Any]]], str],
    ) -> None:
        """`page` lays out the rows as Markdown. A value that does not exist is stored as null."""
        columns = {name: pa.array(values, from_pandas=True) for name, values in join(parts).items()}
        units = {name: "deg" for name in columns if name.endswith("_deg")}
        write_columns(self.parquet, columns, form, provenance, units)
        write_table(self.csv, columns)
        write_text(self.markdown, page(pa.table(columns).to_pylist()))
