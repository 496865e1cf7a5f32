"""The one reader of users' YAML files."""

import re
from pathlib import Path
from typing import Any

import yaml

from densemble.errors import InputError


class _Loader(yaml.SafeLoader):
    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        lines: dict[str, int] = {}
        for key in (key for key, _ in node.value if isinstance(key, yaml.ScalarNode)):
            if key.value in lines:
                problem = f"the key {key.value!r} is already set on line {lines[key.value]}; keep one"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            lines[key.value] = key.start_mark.line + 1
        return node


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
        if error.problem_mark and ":\u00a0" in (error.problem_mark.buffer or ""):
            mend += "; a colon is followed by a no-break space, as pasted text may be: type a plain one"
        raise InputError(f"{source}{line}: {cause}{mend}") from None
    except (yaml.YAMLError, ValueError) as error:
        cause = str(error).splitlines()[0]
        raise InputError(f"{source}: not YAML text ({cause}); save it as UTF-8") from None
    if not isinstance(values, dict | None):
        raise InputError(f"{source}: expected lines of the form 'key: value', with a space after the colon")
    return values or {}
