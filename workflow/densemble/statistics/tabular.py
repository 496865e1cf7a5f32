"""The base of results that print as a table, in a terminal and in a notebook."""

import math
import sys
from collections.abc import Sequence
from html import escape
from typing import TYPE_CHECKING

from densemble.storage.rounding import with_error

if TYPE_CHECKING:
    import pandas as pd

_MOST_ROWS = 60


class Tabular:
    """A result supplies `table`, and may supply `heading` and `remarks`; its printed forms follow."""

    def __init_subclass__(cls) -> None:
        # `@dataclass` would replace an inherited `__repr__`, but keeps one that the class itself holds.
        cls.__repr__ = cls.__repr__  # type: ignore[method-assign]

    def table(self) -> "pd.DataFrame":
        """The numbers at full precision, as a pandas table."""
        raise NotImplementedError

    def printed_table(self) -> "pd.DataFrame":
        """The part of `table` to print. `x` and `x_error`, or `value` and `error`, print as one column."""
        return self.table()

    def heading(self) -> str:
        """The line above the printed table."""
        return type(self).__name__

    def remarks(self) -> Sequence[str]:
        """Lines below the printed table, such as warnings."""
        return ()

    def __repr__(self) -> str:
        table = _with_errors(self.printed_table()).to_string(max_rows=_MOST_ROWS)
        return "\n".join([self.heading(), *map(str.rstrip, table.splitlines()), *self.remarks()])

    def __str__(self) -> str:
        # `print` would raise on a Greek letter in a Latin-1 locale.
        encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
        return repr(self).encode(encoding, "replace").decode(encoding)

    def _repr_html_(self) -> str | None:
        table = _with_errors(self.printed_table()).to_html(max_rows=_MOST_ROWS)
        remarks = "".join(f"<p>{escape(remark)}</p>" for remark in self.remarks())
        return f"<p><b>{escape(self.heading())}</b></p>{table}{remarks}"


def _with_errors(table: "pd.DataFrame") -> "pd.DataFrame":
    table = table.copy()
    for name in map(str, list(table.columns)):
        stem, unit = (name.removesuffix("_deg"), "_deg") if name.endswith("_deg") else (name, "")
        error = next((key for key in (f"{name}_error", f"{stem}_error{unit}") if key in table), None)
        if error := error or ("error" if name == "value" and "error" in table else None):
            pairs = zip(table[name].astype(float), table.pop(error).astype(float), strict=True)
            table[name] = [
                with_error(*pair) if math.isfinite(sum(pair)) else f"{pair[0]:g}" for pair in pairs
            ]
    return table
