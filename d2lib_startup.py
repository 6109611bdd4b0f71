"""Run `d2lib.runtime.loading.hook` just before MXNet is imported, whoever imports it.

Python runs `d2lib_startup.pth` at every start, so this file only adds one finder to
`sys.meta_path`. Until `import mxnet`, it loads nothing and changes nothing.
"""

import sys

TYPE_CHECKING = False  # importing `typing` would slow the start of every program
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from types import ModuleType


class MXNetFinder:
    """Finds MXNet as the other finders would, and wraps the moment it is executed."""

    @classmethod
    def find_spec(
        cls, name: str, path: object = None, target: object = None
    ) -> "ModuleSpec | None":
        if name != "mxnet":
            return None
        specs = (finder.find_spec(name, None) for finder in sys.meta_path if finder is not cls)
        spec = next(filter(None, specs), None)
        if spec is None and "d2lib" in sys.modules:
            from d2lib.runtime.loading.installing import missing_mxnet

            raise missing_mxnet()
        if spec is None or spec.loader is None:
            return spec
        execute = spec.loader.exec_module

        def exec_module(module: "ModuleType") -> None:
            from d2lib.runtime.loading.hook import loading_mxnet

            with loading_mxnet(module.__path__[0]):
                execute(module)

        spec.loader.exec_module = exec_module  # type: ignore[method-assign]
        return spec


def install() -> None:
    if MXNetFinder not in sys.meta_path:
        sys.meta_path.insert(0, MXNetFinder)
