"""The base of results that print as a table, in a terminal and in a notebook."""

from collections.abc import Sequence
from html import escape
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd

_MOST_ROWS = 40


class Tabular:
    """A result supplies `table`, and may supply `heading` and `remarks`; its printed forms follow."""

    def __init_subclass__(cls) -> None:
        # `@dataclass` would replace an inherited `__repr__`, but keeps one that the class itself holds.
        cls.__repr__ = cls.__repr__  # type: ignore[method-assign]

    def table(self) -> "pd.DataFrame":
        """The numbers at full precision. The error of column `x` is `x_error`; that of `value` is `error`."""
        raise NotImplementedError

    def heading(self) -> str:
        """The line above the printed table."""
        return type(self).__name__

    def remarks(self) -> Sequence[str]:
        """Lines below the printed table, such as warnings."""
        return ()

    def __repr__(self) -> str:
        return "\n".join([self.heading(), self.table().to_string(max_rows=_MOST_ROWS), *self.remarks()])

    def _repr_html_(self) -> str:
        remarks = "".join(f"<p>{escape(remark)}</p>" for remark in self.remarks())
        return f"<p><b>{escape(self.heading())}</b></p>{self.table().to_html(max_rows=_MOST_ROWS)}{remarks}"
