"""Digests of code: they change when behaviour can, and not for a comment or a docstring."""

import ast
import hashlib
from collections.abc import Iterator
from functools import cache
from pathlib import Path

PACKAGE = Path(__file__).parent


@cache
def code_digest(module: str) -> str:
    """Digest a module of this package together with all that it imports from the package."""
    reached: dict[str, str] = {}
    pending = [module]
    while pending:
        name = pending.pop()
        source = _source_of(name)
        if name not in reached and source is not None:
            reached[name], imported = _parse(source)
            pending.extend(imported)
    if module not in reached:
        raise ModuleNotFoundError(module)
    return hashlib.sha256(repr(sorted(reached.items())).encode()).hexdigest()[:16]


def source_digest(path: Path) -> str:
    """Digest one Python file, such as a module that a user plugs in."""
    return _parse(path)[0]


def forget_code() -> None:
    """Read the code afresh, in a process that may have lived through an edit."""
    code_digest.cache_clear()
    _parse.cache_clear()


def _source_of(module: str) -> Path | None:
    top, *parts = module.split(".")
    if top != PACKAGE.name or not parts:
        return None
    stem = PACKAGE.joinpath(*parts)
    return next((path for path in (stem.with_suffix(".py"), stem / "__init__.py") if path.is_file()), None)


@cache
def _parse(path: Path) -> tuple[str, tuple[str, ...]]:
    tree = ast.parse(path.read_bytes())
    imported: list[str] = []
    for node in _statements(tree):
        if isinstance(node, ast.Import):
            imported += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.module:
            imported += [node.module, *(f"{node.module}.{alias.name}" for alias in node.names)]
        elif isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
            node.body = [statement for statement in node.body if not _is_docstring(statement)]
    return hashlib.sha256(repr(_shape(tree)).encode()).hexdigest()[:16], tuple(imported)


def _shape(node: object) -> object:
    """Like `ast.dump`, but alike in every version of Python, each of which adds fields that stay empty."""
    if isinstance(node, ast.AST):
        parts = [(name, _shape(part)) for name, part in ast.iter_fields(node) if part not in (None, [])]
        return type(node).__name__, parts
    if isinstance(node, list):
        return [_shape(item) for item in node]
    return node


def _statements(node: ast.AST) -> Iterator[ast.AST]:
    yield node
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.expr):
            yield from _statements(child)


def _is_docstring(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
