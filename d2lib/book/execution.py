"""Run a notebook in a clean kernel, within a time limit, and leave nothing behind."""

import contextlib
import math
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any

from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from nbclient.exceptions import CellExecutionError, DeadKernelError
from nbconvert.preprocessors import ExecutePreprocessor
from nbformat import NotebookNode

from d2lib.book.stopwatch import Stopwatch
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
    deadline: float = math.inf,
) -> None:
    """Run `notebook` and fill in its outputs, or raise `NotebookError`.

    Its folder is new, and holds only copies of `files`. The limit is for all cells together, and a
    cell may have its own as `metadata.seconds`. Waiting for a core counts against neither, but
    only against the `deadline`, a time of `time.monotonic`.

    With `grading`, a cell's error does not stop the run, and is kept as its `metadata.error`.
    Outputs are dropped, as an endless loop would fill the memory. The time that was used is the
    notebook's `metadata.used`.

    After a failed download, the cells tagged `download` get a `metadata.skipped`, and do not run.
    """
    require_mxnet()  # or every cell would fail, and every student get no marks
    with tempfile.TemporaryDirectory(prefix="d2lib-", ignore_cleanup_errors=True) as scratch:
        Path(scratch, "work").mkdir()
        for name, path in (files or {}).items():
            Path(scratch, "work", name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, Path(scratch, "work", name))
        executor = _Executor(Path(scratch), seconds, deadline, grading, environment or {})
        try:
            executor.preprocess(notebook)
        except DeadKernelError:  # before its first cell
            raise executor.death_at(0) from None


_kernels: set[Callable[[], None]] = set()  # for each that is running, the function that kills it


@contextlib.contextmanager
def kernel_pool(jobs: int) -> Iterator[Callable[[Callable[[], Any]], Future]]:
    """Yields `submit(task)`, for tasks that run notebooks. An error, or Ctrl-C, ends them all."""
    futures: list[Future] = []

    def submit(task: Callable[[], Any]) -> Future:
        futures.append(pool.submit(task))
        return futures[-1]

    with ThreadPoolExecutor(jobs) as pool:
        try:
            yield submit
        finally:  # Ctrl-C reaches only the main thread, and the others would wait for their kernels
            under_way = [future for future in futures if not future.cancel()]
            while wait(under_way, timeout=0.1).not_done:  # a kernel may be only just starting
                for kill in list(_kernels):
                    kill()


class _Executor(ExecutePreprocessor):
    def __init__(
        self,
        scratch: Path,
        seconds: float,
        deadline: float,
        grading: bool,
        environment: Mapping[str, str],
    ) -> None:
        super().__init__(
            allow_errors=grading,
            record_timing=False,
            startup_timeout=300,  # on a busy machine
            coalesce_streams=True,
            shutdown_kernel="immediate",
            extra_arguments=["--InlineBackend.figure_formats=retina"],
        )
        self.scratch, self.seconds, self.grading = scratch, seconds, grading
        self.deadline = deadline
        self.environment = environment  # variables for the kernel
        self.expired: float | None = None  # the limit or the deadline that ran out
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
        with super().setup_kernel(cwd=str(folder), env=environment, stdout=silent, stderr=silent):
            self.pid = self.km.provisioner.pid  # type: ignore[union-attr]
            with process_tree(self.pid) as self.kill, self.limited_to(self.seconds) as stopwatch:
                _kernels.add(self.kill)
                try:
                    yield
                finally:
                    _kernels.discard(self.kill)
                    if self.grading:
                        self.nb.metadata["used"] = stopwatch.read()

    @contextlib.contextmanager
    def limited_to(self, seconds: float) -> Iterator[Stopwatch]:
        """Kill the kernel if the block takes longer. A flood of output can delay nbconvert's."""
        stopwatch, done = Stopwatch(self.pid), threading.Event()

        def watch() -> None:
            while (left := min(seconds - stopwatch.read(), self.deadline - time.monotonic())) > 0:
                if done.wait(min(left + 0.01, 1)):  # it reads often, as a dead kernel tells nothing
                    return
            self.expired = self.deadline if time.monotonic() >= self.deadline else seconds
            self.kill()

        threading.Thread(target=watch, daemon=True).start()
        try:
            yield stopwatch
        finally:
            done.set()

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
            raise NotebookError(index, f"{error.ename}: {error.evalue}".rstrip(": ")) from None
        except DeadKernelError:
            raise self.death_at(index) from None

    def death_at(self, index: int) -> NotebookError:
        if self.expired is None:
            return NotebookError(index, "the kernel died")
        kind = OutOfTime if self.expired in (self.seconds, self.deadline) else NotebookError
        return kind(index, f"the time limit of {self.expired:g} s ran out")

    def output(self, outs: Any, msg: Any, display_id: Any, cell_index: int) -> NotebookNode | None:
        if not self.grading:
            return super().output(outs, msg, display_id, cell_index)
        if msg["msg_type"] == "error":
            error = "{ename}: {evalue}".format(**msg["content"])
            self.nb.cells[cell_index].metadata["error"] = error.splitlines()[0][:200]
        return None
