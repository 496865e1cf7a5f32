"""The one reader of users' YAML files."""

import re
from itertools import chain
from pathlib import Path
from typing import Any

import yaml

from densemble.errors import InputError

_MOST_LEVELS, _MOST_REPEATED_VALUES = 50, 100_000
_TOO_DEEP = f"the values are nested over {_MOST_LEVELS} levels deep; no setting is"
_TOO_MANY = f"the aliases so far stand for over {_MOST_REPEATED_VALUES:,} values; do not nest them"


class _Loader(yaml.SafeLoader):
    """Refuses what would hang or crash whatever walks the settings, Snakemake included."""

    def __init__(self, text: str | bytes) -> None:
        super().__init__(text)
        self._level = self._repeated = 0
        # Of each finished node, with its aliases written out: how many values, and how many levels.
        self._extents: dict[yaml.Node, tuple[int, int]] = {}

    def compose_node(self, parent: Any, index: Any) -> Any:
        is_alias, mark = self.check_event(yaml.AliasEvent), self.peek_event().start_mark
        self._level += 1
        _require(self._level <= _MOST_LEVELS, _TOO_DEEP, mark)
        node: Any = super().compose_node(parent, index)
        self._level -= 1
        if is_alias:
            _require(node in self._extents, "this alias lies inside the value that it names; remove it", mark)
            values, levels = self._extents[node]
            self._repeated += values
            _require(self._level + levels <= _MOST_LEVELS, _TOO_DEEP, mark)
            _require(self._repeated <= _MOST_REPEATED_VALUES, _TOO_MANY, mark)
        else:
            inner = chain(*node.value) if isinstance(node, yaml.MappingNode) else node.value
            parts = [] if isinstance(node, yaml.ScalarNode) else [self._extents[part] for part in inner]
            counts, depths = zip((0, 0), *parts, strict=True)
            self._extents[node] = 1 + sum(counts), 1 + max(depths)
        return node

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        lines: dict[str, int] = {}
        for key in (key for key, _ in node.value if isinstance(key, yaml.ScalarNode)):
            problem = f"the key {key.value!r} is already set on line {lines.get(key.value)}; keep one"
            _require(key.value not in lines, problem, key.start_mark)
            lines[key.value] = key.start_mark.line + 1
        return node


def _require(condition: bool, problem: str, mark: Any) -> None:
    if not condition:
        raise yaml.MarkedYAMLError(problem=problem, problem_mark=mark)


# PyYAML follows YAML 1.1, where 1e5 is text, 010 is eight, 0:30 is thirty and a column named `no` is false.
_SCALARS = {
    "bool": r"true|True|TRUE|false|False|FALSE",
    "null": r"~|null|Null|NULL|",
    "int": r"[-+]?\d[\d_]*",
    "float": r"[-+]?(\d[\d_]*\.?\d*|\.\d+)([eE][-+]?\d+)?|[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)",
    "merge": r"<<",
}
_Loader.yaml_implicit_resolvers = {
    None: [(f"tag:yaml.org,2002:{kind}", re.compile(f"(?:{form})$")) for kind, form in _SCALARS.items()]
}
_Loader.add_constructor("tag:yaml.org,2002:int", lambda _, node: int(node.value.replace("_", "")))


def read_yaml(path: Path) -> dict[str, Any]:
    """The settings in a YAML or JSON file; a file of comments has none."""
    if not (content := path.read_bytes()).strip():
        # A failed copy leaves this, and the defaults would then pass for the user's settings.
        raise InputError(f"{path}: the file is empty; write the settings in it, or {{}} for the defaults")
    return parse_yaml(content, str(path))


def parse_yaml(text: str | bytes, source: str) -> dict[str, Any]:
    """The settings in YAML text, which messages call `source`."""
    try:
        values = yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        cause = ", ".join(filter(None, (error.context, error.problem)))
        mend = "; indent with spaces, not tabs" if "'\\t'" in cause else ""
        if "'`'" in cause:
            mend = "; delete the ``` lines round pasted text, or put the value in quotes"
        if error.problem_mark and ":\u00a0" in (error.problem_mark.buffer or ""):
            mend += "; a colon is followed by a no-break space, as pasted text may be: type a plain one"
        raise InputError(f"{source}{line}: {cause}{mend}") from None
    except (yaml.YAMLError, ValueError) as error:
        cause = str(error).splitlines()[0]
        raise InputError(f"{source}: not YAML text ({cause}); save it as UTF-8") from None
    if not isinstance(values, dict | None):
        raise InputError(f"{source}: expected lines of the form 'key: value', with a space after the colon")
    return values or {}
