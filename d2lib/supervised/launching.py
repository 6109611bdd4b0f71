"""Starting a script as several workers on this machine, with a parameter server between them."""

import os
import random
import runpy
import subprocess
import sys
import time
import traceback
from collections.abc import Sequence
from pathlib import Path

from d2lib.data.files import Source
from d2lib.runtime.errors import D2libError, InputError, positive_number, whole_number
from d2lib.runtime.loading.tuning import threads_of_children, usable_cores

# Leads the process group. Its input ends when the launcher does, even by `kill -9`. It then removes
# the socket files, and kills the group, itself included.
GUARD = """
import os, pathlib, signal, sys
sys.stdin.read()
try:
    for path in sys.argv[1:]:
        pathlib.Path(path).unlink(missing_ok=True)
finally:
    os.killpg(0, signal.SIGKILL)
"""
WORKER = "from d2lib.supervised.launching import run_worker; run_worker()"
SERVICE = "import mxnet"  # in the role of server or scheduler, the import itself serves


def launch(
    script: Source,
    num_workers: int = 2,
    *,
    arguments: Sequence[str] = (),
    timeout: float | None = None,
) -> None:
    """Run the Python `script` in `num_workers` processes, whose calls of `train` work together.

    The processes talk through Unix sockets, so nothing listens on a network. When this returns or
    raises, all of them are gone.

    Raises:
        D2libError: If a process fails, or they take longer than `timeout` seconds.
    """
    require_parameter_server()
    num_workers = whole_number("The number of workers", num_workers)
    seconds = float("inf") if timeout is None else positive_number("timeout", timeout)
    path = Path(script).expanduser()
    if not path.is_file():
        raise InputError(f"There is no script {path}.")
    roles = ["scheduler", "server", *["worker"] * num_workers]
    ports = _unused_ports(len(roles))
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("DMLC_")}
    environment = {
        **threads_of_children(usable_cores() // num_workers),
        **inherited,
        "PYTHONUNBUFFERED": "1",  # what a worker has printed survives its being killed
        "DMLC_LOCAL": "1",
        "DMLC_NODE_HOST": "127.0.0.1",
        "DMLC_PS_ROOT_URI": "127.0.0.1",
        "DMLC_PS_ROOT_PORT": str(ports[0]),
        "DMLC_NUM_SERVER": "1",
        "DMLC_NUM_WORKER": str(num_workers),
    }
    guard = subprocess.Popen(
        [sys.executable, "-I", "-S", "-c", GUARD, *(str(_socket_file(port)) for port in ports)],
        stdin=subprocess.PIPE,
        preexec_fn=os.setpgrp,
    )
    processes = []
    try:
        for role, port in zip(roles, ports):
            code = [WORKER, str(path), *map(str, arguments)] if role == "worker" else [SERVICE]
            process = subprocess.Popen(
                [sys.executable, "-c", *code],
                env={**environment, "DMLC_ROLE": role, "PORT": str(port)},
                stdin=subprocess.DEVNULL,
                preexec_fn=lambda: os.setpgid(0, guard.pid),
                umask=-1 if role == "worker" else 0o077,  # other users cannot reach the server
            )
            processes.append((role, process))
        _watch(processes, seconds)
    finally:
        guard.communicate()
        for _, process in processes:
            process.kill()
            process.wait()


def require_parameter_server() -> None:
    if sys.platform == "win32":
        raise D2libError("MXNet for Windows cannot train in several processes. Use WSL for that.")


def _socket_file(port: int) -> Path:
    """With `DMLC_LOCAL`, MXNet listens on this file in place of the port, and replaces it."""
    return Path("/tmp", str(port))


def _unused_ports(count: int) -> list[int]:
    # Not the seeded generator: two launches after `set_seed(0)` would choose the same ports.
    candidates = random.SystemRandom().sample(range(10_000, 65_536), count + 100)
    return [port for port in candidates if not os.path.lexists(_socket_file(port))][:count]


def _watch(processes: Sequence[tuple[str, subprocess.Popen]], seconds: float) -> None:
    """Wait for the workers. After one failure the others would wait for ever, so stop there."""
    start = time.monotonic()
    while True:
        statuses = [(role, process.poll()) for role, process in processes]
        for role, status in statuses:
            if status:
                how = f"was killed by signal {-status}" if status < 0 else f"exited with {status}"
                raise D2libError(f"A {role} {how}, so the launch was stopped.")
        if all(status == 0 for role, status in statuses if role == "worker"):
            return
        if time.monotonic() - start > seconds:
            raise D2libError(f"The workers were stopped after {seconds:g} seconds.")
        time.sleep(0.05)


def run_worker() -> None:
    """Run the script that the command line names, as `python SCRIPT ...` would."""
    del sys.argv[0]
    sys.path[0] = str(Path(sys.argv[0]).resolve().parent)
    try:
        runpy.run_path(sys.argv[0], run_name="__main__")
    except BaseException as error:
        if isinstance(error, SystemExit) and not error.code:
            raise
        if isinstance(error, D2libError | SystemExit):
            print(f"{type(error).__name__}: {error}", file=sys.stderr)
        else:
            traceback.print_exc()
        # A usual exit waits at MXNet's last barrier, for workers that are waiting for this one.
        os._exit(1)
