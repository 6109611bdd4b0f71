"""Run a notebook in a clean kernel, within a time limit, and leave nothing behind."""

import contextlib
import math
import os
import shutil
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from nbclient.exceptions import CellExecutionError, DeadKernelError
from nbconvert.preprocessors import ExecutePreprocessor
from nbformat import NotebookNode

from d2lib.data.downloads import DownloadError
from d2lib.runtime.errors import D2libError
from d2lib.runtime.loading.installing import require_mxnet
from d2lib.runtime.processes import process_tree


class NotebookError(D2libError):
    """The notebook stopped at `cells[index]`."""

    def __init__(self, index: int, reason: str) -> None:
        super().__init__(index, reason)
        self.index, self.reason = index, reason


class OutOfTime(NotebookError):
    """The time for the whole notebook ran out."""


def execute(
    notebook: NotebookNode,
    seconds: float,
    *,
    files: Mapping[str, Path] | None = None,
    grading: bool = False,
    environment: Mapping[str, str] | None = None,
) -> None:
    """Run `notebook` and fill in its outputs, or raise `NotebookError`.

    Its folder is new, and holds only copies of `files`. The limit is for all cells together, and a
    cell may have its own as `metadata.seconds`. With `grading`, a cell's error does not stop the
    run, and is kept as its `metadata.error`. Outputs are dropped, as an endless loop would fill
    the memory.

    After a failed download, the cells tagged `download` get a `metadata.skipped`, and do not run.
    """
    require_mxnet()  # or every cell would fail, and every student get no marks
    with tempfile.TemporaryDirectory(prefix="d2lib-", ignore_cleanup_errors=True) as scratch:
        Path(scratch, "work").mkdir()
        for name, path in (files or {}).items():
            Path(scratch, "work", name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, Path(scratch, "work", name))
        _Executor(Path(scratch), seconds, grading, environment or {}).preprocess(notebook)


_kernels: set[Callable[[], None]] = set()  # for each that is running, the function that kills it


def kill_kernels() -> None:
    """Ctrl-C reaches only the main thread, and other threads would wait for their notebooks."""
    for kill in list(_kernels):
        kill()


class _Executor(ExecutePreprocessor):
    def __init__(
        self, scratch: Path, seconds: float, grading: bool, environment: Mapping[str, str]
    ) -> None:
        super().__init__(
            allow_errors=grading,
            record_timing=False,
            coalesce_streams=True,
            shutdown_kernel="immediate",
            extra_arguments=["--InlineBackend.figure_formats=retina"],
        )
        self.scratch, self.seconds, self.grading = scratch, seconds, grading
        self.environment = environment  # variables for the kernel
        self.expired: float | None = None  # the limit that ran out
        self.missing_data = ""  # why a download failed, once one has

    def create_kernel_manager(self) -> AsyncKernelManager:
        # With no folders to search, the only kernel is this Python, the one that has d2lib.
        self.km = AsyncKernelManager(
            kernel_spec_manager=KernelSpecManager(kernel_dirs=[]),
            # Sockets in the private scratch folder, and no open port. Windows has only loopback.
            transport="tcp" if sys.platform == "win32" else "ipc",
            connection_file=str(self.scratch / "kernel.json"),
        )
        return self.km

    @contextlib.contextmanager
    def setup_kernel(self, **options: Any) -> Any:
        folder = self.scratch / "work"
        environment = os.environ | {
            **self.environment,
            "IPYTHONDIR": str(self.scratch / "ipython"),  # none of the user's start-up scripts
            "MPLBACKEND": "module://matplotlib_inline.backend_inline",
            "TMPDIR": str(self.scratch),
        }
        silent = subprocess.DEVNULL
        with (
            super().setup_kernel(cwd=str(folder), env=environment, stdout=silent, stderr=silent),
            process_tree(self.km.provisioner.pid) as kill,  # type: ignore[union-attr]
        ):
            self.kill = kill
            _kernels.add(kill)
            try:
                with self.limited_to(self.seconds):
                    yield
            finally:
                _kernels.discard(kill)

    @contextlib.contextmanager
    def limited_to(self, seconds: float) -> Iterator[None]:
        """Kill the kernel if the block takes longer. A flood of output can delay nbconvert's."""

        def expire() -> None:
            self.expired = seconds
            self.kill()

        timer = threading.Timer(min(seconds, threading.TIMEOUT_MAX), expire)
        timer.start()
        try:
            yield
        finally:
            timer.cancel()

    def preprocess_cell(self, cell: NotebookNode, resources: Any, index: int) -> Any:
        needs_download = "download" in cell.metadata.get("tags", ())
        if needs_download and self.missing_data:
            cell.outputs, cell.metadata["skipped"] = [], self.missing_data
            return cell, resources
        try:
            with self.limited_to(cell.metadata.get("seconds", math.inf)):
                return super().preprocess_cell(cell, resources, index)
        except CellExecutionError as error:
            if needs_download and error.ename == DownloadError.__name__:
                self.missing_data = error.evalue
                return self.preprocess_cell(cell, resources, index)
            reason = f"{error.ename}: {error.evalue}".rstrip(": ")
        except DeadKernelError:
            reason = "the kernel died"
            if self.expired is not None:
                reason = f"the time limit of {self.expired:g} s ran out"
            if self.expired == self.seconds:
                raise OutOfTime(index, reason) from None
        raise NotebookError(index, reason)

    def output(self, outs: Any, msg: Any, display_id: Any, cell_index: int) -> NotebookNode | None:
        if not self.grading:
            return super().output(outs, msg, display_id, cell_index)
        if msg["msg_type"] == "error":
            error = "{ename}: {evalue}".format(**msg["content"])
            self.nb.cells[cell_index].metadata["error"] = error.splitlines()[0][:200]
        return None
