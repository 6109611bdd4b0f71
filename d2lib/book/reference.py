"""Write the sources of the API reference: a page for each module that has public names."""

import ast
import inspect
from collections import defaultdict
from pathlib import Path
from typing import Any

import d2lib
from d2lib.book.chapters import PACKAGE

INTRODUCTION = """\
API reference
=============

After `import d2lib as d2l`, each name is `d2l.name`. The pages follow the modules that define them.

.. list-table::
   :class: api-index

"""


def public_names() -> dict[str, dict[str, Any]]:
    """For each module, its public objects by the names under which users reach them."""
    modules: dict[str, dict[str, Any]] = defaultdict(dict)
    for line in ast.parse((PACKAGE / "__init__.pyi").read_text("utf-8")).body:
        for alias in line.names if isinstance(line, ast.ImportFrom) else ():
            value = getattr(d2lib, alias.name)
            if line.module:  # type: ignore[attr-defined]
                modules[f"d2lib.{line.module}"][alias.name] = value  # type: ignore[attr-defined]
                continue
            for name, member in vars(value).items():  # a whole module, such as `d2lib.optim`
                own = getattr(member, "__module__", None) == value.__name__
                if own and name[0] != "_" and getattr(d2lib, name, None) is not member:
                    modules[value.__name__][f"{alias.name}.{name}"] = member
    return dict(sorted(modules.items()))


def write_reference(folder: Path) -> None:
    folder.mkdir(parents=True)
    index, contents = INTRODUCTION, "\n.. toctree::\n   :hidden:\n\n"
    for module, members in public_names().items():
        title = module.removeprefix("d2lib.")
        lines = [title, "=" * len(title), "", f".. automodule:: {module}", ""]
        for name, member in members.items():
            lines += _entry(name, member)
        (folder / f"{module}.rst").write_text("\n".join(lines), "utf-8")
        links = ", ".join(f":py:obj:`~d2lib.{name}`" for name in members)
        index += f"   * - :doc:`{module}`\n     - {links}\n"
        contents += f"   {module}\n"
    (folder / "index.rst").write_text(index + contents, "utf-8")


def _entry(name: str, member: Any) -> list[str]:
    if inspect.isclass(member):
        return [f".. autoclass:: d2lib.{name}", "   :members:", ""]
    if callable(member):
        return [f".. autofunction:: d2lib.{name}", ""]
    what = f"The module `{member.__name__}`." if inspect.ismodule(member) else ""
    return [f".. py:data:: {name}", "   :module: d2lib", "", f"   {what}", ""]
