"""Copying `ask.py` into an export, with every file of this package that it imports.

Only the imports are rewritten. Each names the file that defines what it wants, so no package's
`__init__` is needed, and is relative, so that a copy can run beside this package.
"""

import ast
import sys
from collections.abc import Iterator
from pathlib import Path

import keras_vqa
from keras_vqa.outputs import EXPORT_RUNTIME

_PACKAGE = keras_vqa.__name__
_SCRIPT = f"{_PACKAGE}.portable.ask"


def bundle(folder: Path) -> set[str]:
    """Write `ask.py` and its package. Returns the libraries that they import as they load."""
    waiting, copied, libraries = [_SCRIPT], set(), set()
    while waiting:
        if (module := waiting.pop()) in copied:
            continue
        copied.add(module)
        source = _file(module).read_text("utf-8")
        lines = source.splitlines(keepends=True)
        for node in reversed(ast.parse(source).body):
            if isinstance(node, ast.ImportFrom) and _is_ours(node):
                homes = _by_home(node)
                waiting += homes
                lines[node.lineno - 1 : node.end_lineno] = _imports(homes, module)
            elif isinstance(node, ast.Import | ast.ImportFrom):
                names = [node.module] if isinstance(node, ast.ImportFrom) else node.names
                libraries |= {getattr(name, "name", str(name)).split(".")[0] for name in names}
        _write(folder, module, "".join(lines))
    return libraries - sys.stdlib_module_names


def _file(module: str) -> Path:
    path = Path(keras_vqa.__file__).parent.joinpath(*module.split(".")[1:])
    return path / "__init__.py" if path.is_dir() else path.with_suffix(".py")


def _is_ours(node: ast.ImportFrom) -> bool:
    return str(node.module).split(".")[0] == _PACKAGE


def _by_home(node: ast.ImportFrom) -> dict[str, list[str]]:
    homes: dict[str, list[str]] = {}
    for alias in node.names:
        homes.setdefault(_home(str(node.module), alias.name), []).append(ast.unparse(alias))
    return homes


def _home(module: str, name: str) -> str:
    """The module that defines what `module` has as `name`."""
    for node in ast.parse(_file(module).read_bytes()).body:
        if not (isinstance(node, ast.ImportFrom) and _is_ours(node)):
            continue
        if any(name == alias.name == (alias.asname or name) for alias in node.names):
            return _home(str(node.module), name)
    return module


def _imports(homes: dict[str, list[str]], importer: str) -> Iterator[str]:
    for home, names in homes.items():
        rest = f"{home.partition('.')[2]} import {', '.join(names)}\n"
        if importer == _SCRIPT:  # Which is run, imported from its folder, or from the one above.
            yield f"if __package__:\n    from .{EXPORT_RUNTIME}.{rest}"
            yield f"else:\n    from {EXPORT_RUNTIME}.{rest}"
        else:
            yield f"from {'.' * importer.count('.')}{rest}"


def _write(folder: Path, module: str, source: str) -> None:
    *packages, name = [EXPORT_RUNTIME, *module.split(".")[1:]] if module != _SCRIPT else ["ask"]
    for package in packages:
        (folder := folder / package).mkdir(exist_ok=True)
        (folder / "__init__.py").touch()
    (folder / f"{name}.py").write_text(source, "utf-8")
