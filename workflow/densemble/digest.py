"""Digests of code. They change when a result can: not for a comment, a message's wording or unused code."""

import ast
import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

PACKAGE = Path(__file__).parent
_ALL, _ON_IMPORT = "*", ""
# Any other decorator may register its function somewhere, and so use it without naming it.
_PLAIN_DECORATORS = {"cache", "compiled", "contextmanager", "dataclass", "lru_cache", "no_grad"}
_MESSAGE_CALLS = {"debug", "info", "warning", "warn", "refuse"}


@cache
def code_digest(module: str) -> str:
    """Digest a module of this package, with every function, class and constant that it can reach there."""
    if not _source_of(module):
        raise ModuleNotFoundError(module)
    reached: dict[tuple[str, str], list[str]] = {}
    pending = [(module, _ALL)]
    while pending:
        place = pending.pop()
        if place not in reached:
            reached[place], used = _definition(*place)
            pending.extend(used)
    return _hash(sorted(item for item in reached.items() if item[1]))


def source_digest(path: Path) -> str:
    """Digest the whole of one Python file, such as a module that a user plugs in."""
    return _hash(_shape(_without_words(ast.parse(path.read_bytes()))))


def forget_code() -> None:
    """Read the code afresh, in a process that may have lived through an edit."""
    for remembered in (code_digest, _definition, _parse):
        remembered.cache_clear()


@dataclass
class _Module:
    statements: dict[str, list[ast.stmt]] = field(default_factory=dict)
    """By the name that they define; those that act on import are under _ON_IMPORT."""
    imports: dict[str, tuple[str, str]] = field(default_factory=dict)


@cache
def _definition(module: str, name: str) -> tuple[list[str], list[tuple[str, str]]]:
    """The digests of the statements that define a name, and the (module, name) pairs that these use."""
    if not (source := _source_of(module)):
        return [], [(f"{module}.{name}", _ALL)] if _source_of(f"{module}.{name}") else []
    parsed = _parse(source)
    used = [(module, _ON_IMPORT)]
    if name == _ALL:
        return [], used + [(module, each) for each in (*parsed.statements, *parsed.imports)]
    digests = []
    if name == _ON_IMPORT:
        used += [(origin, _ON_IMPORT) for origin, _ in parsed.imports.values()]
    elif name in parsed.imports:
        digests.append(repr(parsed.imports[name]))
        used.append(parsed.imports[name])
    elif name not in parsed.statements:
        used.append((f"{module}.{name}", _ALL))
    for statement in parsed.statements.get(name, ()):
        digests.append(_hash(_shape(_without_words(statement))))
        for node in ast.walk(statement):
            if isinstance(node, ast.Name) and (node.id in parsed.statements or node.id in parsed.imports):
                used.append((module, node.id))
            elif isinstance(node, ast.Import | ast.ImportFrom):
                used += _imported(node).values()
    return digests, used


@cache
def _parse(path: Path) -> _Module:
    parsed = _Module()
    for statement in ast.parse(path.read_bytes()).body:
        if isinstance(statement, ast.Import | ast.ImportFrom):
            parsed.imports |= _imported(statement)
        elif not _is_docstring(statement):
            for name in _names_defined(statement):
                parsed.statements.setdefault(name, []).append(statement)
    return parsed


def _imported(node: ast.Import | ast.ImportFrom) -> dict[str, tuple[str, str]]:
    if isinstance(node, ast.ImportFrom):
        return {alias.asname or alias.name: (node.module or "", alias.name) for alias in node.names}
    return {alias.asname or alias.name.partition(".")[0]: (alias.name, _ALL) for alias in node.names}


def _names_defined(statement: ast.stmt) -> list[str]:
    match statement:
        case ast.FunctionDef() | ast.ClassDef():
            plain = all(_last_name(each) in _PLAIN_DECORATORS for each in statement.decorator_list)
            return [statement.name] if plain else [statement.name, _ON_IMPORT]
        case ast.Assign(targets=[ast.Name(name)]) | ast.AnnAssign(target=ast.Name(name)):
            return [name]
        case ast.Assign(targets=[ast.Tuple(parts)]) if all(isinstance(part, ast.Name) for part in parts):
            return [_last_name(part) for part in parts]
    return [_ON_IMPORT]


def _source_of(module: str) -> Path | None:
    top, *parts = module.split(".")
    if top != PACKAGE.name or not parts:
        return None
    stem = PACKAGE.joinpath(*parts)
    return next((path for path in (stem.with_suffix(".py"), stem / "__init__.py") if path.is_file()), None)


def _without_words(tree: ast.AST) -> ast.AST:
    """Remove docstrings, and the text of errors and log lines, in place."""
    functions = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
            node.body = [statement for statement in node.body if not _is_docstring(statement)]
        if isinstance(node, ast.FunctionDef):
            functions.append(node)
        call = node.exc if isinstance(node, ast.Raise) else node
        if isinstance(call, ast.Call) and (call is not node or _takes_a_message(call)):
            call.args = [argument for argument in call.args if not _is_text(argument)]
    for function in functions:
        while unread := list(_unread_texts(function)):
            for assignment in unread:
                assignment.value = ast.Constant(None)
    return tree


def _takes_a_message(call: ast.Call) -> bool:
    name = _last_name(call)
    return name.endswith("Error") or (name in _MESSAGE_CALLS and isinstance(call.func, ast.Attribute))


def _unread_texts(function: ast.FunctionDef) -> Iterator[ast.Assign | ast.AugAssign]:
    """Assignments of text to local names that only messages used."""
    kept, texts = set(), []
    for node in ast.walk(function):
        match node:
            case ast.Name(name, ast.Load()):
                kept.add(name)
            case ast.Global(names) | ast.Nonlocal(names):
                kept.update(names)
            case ast.ClassDef():
                return
            case ast.Assign([ast.Name(name)], value) | ast.AugAssign(ast.Name(name), _, value):
                if _is_text(value):
                    texts.append((name, node))
    yield from (node for name, node in texts if name not in kept)


def _is_text(node: ast.expr) -> bool:
    match node:
        case ast.Constant(str()) | ast.JoinedStr() | ast.Call(ast.Attribute(ast.Constant(str()), "join")):
            return True
        case ast.IfExp(_, one, other):
            return _is_text(one) and _is_text(other)
        case ast.BinOp(one, ast.Add(), other):
            return _is_text(one) or _is_text(other)
    return False


def _last_name(node: ast.expr) -> str:
    """Of a name, an attribute, or a call of either."""
    node = node.func if isinstance(node, ast.Call) else node
    return getattr(node, "id", None) or getattr(node, "attr", "")


def _is_docstring(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)


def _shape(node: object) -> object:
    """Like `ast.dump`, but alike in every version of Python, each of which adds fields that stay empty."""
    if isinstance(node, ast.AST):
        parts = [(name, _shape(part)) for name, part in ast.iter_fields(node) if part not in (None, [])]
        return type(node).__name__, parts
    if isinstance(node, list):
        return [_shape(item) for item in node]
    return node


def _hash(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:16]
