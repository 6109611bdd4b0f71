"""Set up `.venv` from `requirements.lock`, and run a task in it: `python make.py demo`.

The Makefile calls this, so every task also works without make. Any Python from 3.8 on can start it.
"""

from __future__ import annotations

import argparse
import hashlib
import os
import platform
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV, TOOLS, LOCK = Path(".venv"), Path(".tools"), Path("requirements.lock")
PYTHONS = ("3.10", "3.11", "3.12", "3.13", "3.14")
USUAL_PYTHON = "3.13"
PYTEST = "pytest --numprocesses auto --maxprocesses 4"

# Each task's extra, and the commands that it runs. The last one gets the remaining arguments.
TASKS = {
    "demo": ("", ["d2lib train --epochs 6"]),
    "test": ("test", [PYTEST]),
    "lint": ("dev", ["ruff check", "ruff format --check", "mypy", "lint-imports --no-logo"]),
    # From the project's folder, so that the chapters' links to docs/ work.
    # In a container, its user is root.
    "lab": ("lab", ["jupyter lab --allow-root --LabApp.default_url=/lab/tree/chapters"]),
    "book": ("book", ["d2lib build"]),
    "gpu": ("", ["d2lib setup --device gpu", "d2lib doctor"]),
    "cpu": ("", ["d2lib setup --device cpu"]),
    "install": ("notebooks", []),
}


def run(*command: object, stdout: int | None = None) -> None:
    try:
        status = subprocess.call([str(part) for part in command], stdout=stdout)
    except KeyboardInterrupt:
        status = 130
    if status:
        sys.exit(status)


def program(venv: Path, name: str) -> Path:
    return venv / "Scripts" / f"{name}.exe" if sys.platform == "win32" else venv / "bin" / name


def uv(*arguments: object) -> None:
    """Run uv. If there is none, pip fetches it into `.tools` first."""
    if not shutil.which("uv"):
        run(sys.executable, "-m", "pip", "install", "--quiet", "--target", TOOLS, "uv")
    run(shutil.which("uv"), "--quiet", *arguments, stdout=subprocess.DEVNULL)


def choose_python(system: str, machine: str, version: str) -> str:
    """This Python if MXNet runs on it. Otherwise the name of one that uv finds or fetches."""
    if system in ("darwin", "win32") and machine not in ("x86_64", "win-amd64"):
        # MXNet has only Intel wheels there. Both systems run Intel programs on Arm.
        return f"cpython-{USUAL_PYTHON}-{'macos' if system == 'darwin' else 'windows'}-x86_64-none"
    return sys.executable if version in PYTHONS else USUAL_PYTHON


def usable_python() -> str:
    machine = sysconfig.get_platform() if sys.platform == "win32" else platform.machine()
    if (sys.platform, machine) == ("darwin", "arm64") and subprocess.call(
        ["arch", "-x86_64", "/usr/bin/true"], stderr=subprocess.DEVNULL
    ):
        sys.exit("MXNet needs Rosetta on this Mac. Run: softwareupdate --install-rosetta")
    version = ".".join(platform.python_version_tuple()[:2])
    return choose_python(sys.platform, machine, version)


def install(venv: Path, extra: str, *, lowest: bool = False) -> None:
    """Install d2lib, its `extra` and MXNet, unless that was done for these files as they are."""
    python, stamp = program(venv, "python"), venv / f".installed-{extra}"
    sources = (LOCK, Path("pyproject.toml"), Path("d2lib_startup.py"), Path("d2lib/__init__.py"))
    key = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
    if stamp.exists() and stamp.read_text() == key:
        return
    print(f"Installing into {venv} ...", file=sys.stderr, flush=True)
    versions = ["--resolution", "lowest-direct"] if lowest else ["--constraint", LOCK]
    project = ["--reinstall-package", "d2lib", "--editable", f".[{extra}]" if extra else "."]
    uv("pip", "install", "--compile-bytecode", "--python", python, *versions, *project)
    run(python, "-m", "d2lib", "setup")
    stamp.write_text(key)


def lock() -> None:
    """Rewrite the lock file, and check that it resolves to wheels alone on every platform."""
    resolve = ["pip", "compile", "pyproject.toml", "--all-extras"]
    options = ["--universal", "--no-header", "--no-annotate", "--python-version", PYTHONS[0]]
    uv(*resolve, *options, "--output-file", LOCK)
    for system in "x86_64-apple-darwin", "windows", "linux", "aarch64-unknown-linux-gnu":
        for version in PYTHONS:
            target = ["--python-platform", system, "--python-version", version]
            wheels = ["--only-binary", ":all:", "--constraint", LOCK]
            uv(*resolve, *target, *wheels)
            print(f"{system}, Python {version}: every package has a wheel")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--venv", type=Path, default=VENV, help="another folder than .venv")
    parser.add_argument("--python", help="a version or a path, for a new environment")
    parser.add_argument("--lowest", action="store_true", help="the oldest versions, not the lock's")
    parser.add_argument("task", choices=[*TASKS, "lock"])
    parser.add_argument("arguments", nargs=argparse.REMAINDER, help="for the task's command")
    options = parser.parse_args()
    os.chdir(ROOT)
    os.environ["PATH"] += os.pathsep + str(ROOT / TOOLS / "bin")
    if options.task == "lock":
        return lock()
    extra, commands = TASKS[options.task]
    if not program(options.venv, "python").exists():
        uv("venv", "--clear", "--python", options.python or usable_python(), options.venv)
    install(options.venv, extra, lowest=options.lowest)
    # As if it were activated, so that `d2lib` is found in JupyterLab's terminal too.
    programs = program(options.venv, "python").absolute().parent
    os.environ["PATH"] = f"{programs}{os.pathsep}{os.environ['PATH']}"
    for command in commands:
        name, *arguments = command.split()
        more = options.arguments if command == commands[-1] else []
        run(program(options.venv, name), *arguments, *more)


if __name__ == "__main__":
    main()
