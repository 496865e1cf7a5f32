"""Digests of code, which change when a result can: not for a comment, a message, a move or unused code."""

import ast
import hashlib
import json
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from densemble.caches import cache_folder

PACKAGE = Path(__file__).parent
_OWN_SOURCE = Path(__file__).read_bytes()
_ALL, _ON_IMPORT = "*", ""
# Any other decorator may register its function somewhere, and so use it without naming it.
_PLAIN_DECORATORS = {"cache", "compiled", "contextmanager", "dataclass", "lru_cache", "no_grad"}
_MESSAGE_CALLS = {"debug", "info", "warning", "warn", "refuse"}


_Place = tuple[str, str]  # a module, and a name in it


@cache
def code_digest(module: str) -> str:
    """Digest a module of this package, with every function, class and constant that it can reach there.

    It does not depend on which module holds each of them, so moving a definition reruns no job.
    """
    reached = _reached(module)
    labels = {place: _hash(definition.text) for place, definition in reached.items()}
    # Each round adds the labels of what a definition names, until that tells no more definitions apart.
    while True:
        refined = {
            place: _hash([labels[place], [(name, labels[used]) for name, used in definition.names]])
            for place, definition in reached.items()
        }
        if len(set(refined.values())) == len(set(labels.values())):
            return _hash([refined[module, _ALL], sorted(set(refined.values()))])
        labels = refined


@cache
def layout_digest(module: str) -> str:
    """Like `code_digest`, but it changes with a move too. Compiled code refers to modules by their names."""
    return _hash(sorted(_reached(module).items()))


def source_digest(path: Path) -> str:
    """Digest the whole of one Python file, such as a module that a user plugs in."""
    return _hash(_shape(_without_words(ast.parse(path.read_bytes()))))


def forget_code() -> None:
    """Read the code afresh, in a process that may have lived through an edit."""
    for remembered in (code_digest, layout_digest, _definition, _parse, _source_of):
        remembered.cache_clear()


class _Module(NamedTuple):
    """What digests need of one source file. It is kept as JSON, since parsing would slow every start."""

    statements: dict[str, list[tuple[str, list[str], list[tuple[str, _Place]]]]]
    """By the name that they define, or _ON_IMPORT: each one's digest, the names that it uses, its imports."""
    imports: dict[str, _Place]


class _Definition(NamedTuple):
    text: list[str]
    """Digests of its statements. For a name from another package, where it is imported from."""
    names: list[tuple[str, _Place]]
    """Each name that it uses, and where that is defined."""
    imported: list[str]
    """Modules whose side effects have taken place when it runs."""


def _reached(module: str) -> dict[_Place, _Definition]:
    if not _source_of(module):
        raise ModuleNotFoundError(module)
    reached, pending = {}, [(module, _ALL)]
    while pending:
        if (place := pending.pop()) not in reached:
            reached[place] = definition = _definition(*place)
            pending += [used for _, used in definition.names]
            pending += [(each, _ON_IMPORT) for each in definition.imported if _source_of(each)]
    return {place: found for place, found in reached.items() if found.text or place[1] != _ON_IMPORT}


@cache
def _definition(module: str, name: str) -> _Definition:
    if not (source := _source_of(module)):
        return _Definition([module, name], [], [])
    parsed = _parse(source)
    imported = [module, *(origin for origin, _ in parsed.imports.values() if name == _ON_IMPORT)]
    if name == _ALL:
        every = sorted({*parsed.statements, *parsed.imports} - {_ON_IMPORT})
        return _Definition([], [(each, _origin(module, each)) for each in every], imported)
    text, names = [], [(name, _origin(*parsed.imports[name]))] if name in parsed.imports else []
    for digest, used, imports in parsed.statements.get(name, ()):
        text.append(digest)
        names += [(each, _origin(module, each)) for each in used]
        names += [(alias, _origin(*place)) for alias, place in imports]
        imported += [origin for _, (origin, _) in imports]
    return _Definition(text, names, imported)


def _origin(module: str, name: str) -> _Place:
    """Follow a name through imports to the module that defines it."""
    source = _source_of(module)
    parsed = _parse(source) if source else _Module({}, {})
    if name in parsed.statements:
        return module, name
    if name in parsed.imports:
        return _origin(*parsed.imports[name])
    return (f"{module}.{name}", _ALL) if _source_of(f"{module}.{name}") else (module, name)


@cache
def _parse(path: Path) -> _Module:
    source = path.read_bytes()
    kept = cache_folder() / "digests" / hashlib.sha256(_OWN_SOURCE + source).hexdigest()[:32]
    with suppress(OSError, ValueError):
        return _Module(*json.loads(kept.read_bytes()))
    parsed = _summary(ast.parse(source))
    # A file that is cut short is not valid JSON, and is written again.
    with suppress(OSError):
        kept.parent.mkdir(parents=True, exist_ok=True)
        kept.write_text(json.dumps(parsed))
    return parsed


def _summary(tree: ast.Module) -> _Module:
    parsed, defining = _Module({}, {}), []
    for statement in tree.body:
        if isinstance(statement, ast.Import | ast.ImportFrom):
            parsed.imports.update(_imported(statement))
        elif not _is_docstring(statement):
            defining.append((statement, _names_defined(statement)))
    known = {*parsed.imports, *(name for _, names in defining for name in names)}
    for statement, names in defining:
        digest, used = _hash(_shape(_without_words(statement), skip="module")), set()
        imports: list[tuple[str, _Place]] = []
        for node in ast.walk(statement):
            if isinstance(node, ast.Name) and node.id in known:
                used.add(node.id)
            elif isinstance(node, ast.Import | ast.ImportFrom):
                imports += _imported(node).items()
        for name in names:
            parsed.statements.setdefault(name, []).append((digest, sorted(used), imports))
    return parsed


def _imported(node: ast.Import | ast.ImportFrom) -> dict[str, _Place]:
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


@cache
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
        case ast.IfExp(_, one, other) | ast.BinOp(one, ast.Add(), other):
            return _is_text(one) or _is_text(other)
    return False


def _last_name(node: ast.expr) -> str:
    """`c` of `c`, `a.b.c` or `a.b.c(...)`."""
    node = node.func if isinstance(node, ast.Call) else node
    return getattr(node, "id", None) or getattr(node, "attr", "")


def _is_docstring(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)


def _shape(node: object, skip: str = "") -> object:
    """Like `ast.dump`, but alike in every version of Python, each of which adds fields that stay empty.

    Fields named `skip` are left out.
    """
    if isinstance(node, ast.AST):
        kept = [
            (name, part) for name, part in ast.iter_fields(node) if name != skip and part not in (None, [])
        ]
        return type(node).__name__, [(name, _shape(part, skip)) for name, part in kept]
    if isinstance(node, list):
        return [_shape(item, skip) for item in node]
    return node


def _hash(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:16]
