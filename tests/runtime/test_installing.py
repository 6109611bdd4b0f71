"""`d2lib setup` and `make.py` choose what to install. Nothing is installed here."""

import json
import os
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

import d2lib
from d2lib.runtime.loading import installing

ROOT = Path(__file__).parents[2]


@pytest.fixture
def setup(monkeypatch):
    """setup(platform, what is installed, device) gives the calls of pip."""

    def call(platform, there, device=None):
        calls, there = [], {"numpy": "2.1.3", **there}
        monkeypatch.setattr(installing, "this_platform", lambda: platform)
        monkeypatch.setattr(installing, "_pip", lambda *arguments: calls.append(arguments))
        monkeypatch.setattr(
            installing, "installed", lambda *names: {n: there[n] for n in names if n in there}
        )
        d2lib.setup(device)
        return calls

    return call


@pytest.mark.parametrize(
    ("platform", "wheel"),
    [("linux-x86_64", "1.9.1"), ("darwin-x86_64", "1.9.1"), ("win-amd64", "1.7.0.post2")],
)
def test_mxnet_comes_without_its_pins_and_numpy_is_held(setup, platform, wheel):
    needs, mxnet = setup(platform, {})
    assert "numpy==2.1.3" in needs and any(need.startswith("pandas") for need in needs)
    assert not any(word in need for need in needs for word in ("mxnet", "nvidia", "sphinx"))
    assert "--no-deps" in mxnet and mxnet[-1] == f"mxnet=={wheel}"


def test_the_build_that_is_there_stays_unless_a_device_is_named(setup):
    cpu, gpu = {"mxnet": "1.9.1"}, {"mxnet-cu117": "1.9.1"}
    assert len(setup("linux-x86_64", cpu)) == len(setup("linux-x86_64", gpu)) == 1
    needs, removed, added = setup("linux-x86_64", cpu, "gpu")
    assert "nvidia-cudnn-cu11==8.5.0.96" in needs
    assert (removed, added[-1]) == (("uninstall", "mxnet"), "mxnet-cu117==1.9.1")
    # pip has put the CPU's files over the GPU's.
    assert setup("linux-x86_64", cpu | gpu)[-1][-1] == "mxnet-cu117==1.9.1"
    assert setup("linux-x86_64", gpu, "cpu")[1] == ("uninstall", "mxnet-cu117")


@pytest.mark.parametrize(
    ("platform", "device", "words"),
    [("darwin-arm64", None, "Intel"), ("win32", None, "64-bit"), ("win-amd64", "gpu", "WSL")],
)
def test_what_has_no_wheel_is_refused(setup, platform, device, words):
    with pytest.raises(d2lib.D2libError, match=words):
        setup(platform, {}, device)


@pytest.mark.parametrize("command", [["train"], ["doctor"], ["grade", "a.ipynb"]])
def test_without_mxnet_one_line_says_to_run_setup(command):
    cell = '{"cell_type": "code", "metadata": {}, "source": "check(\'adamw\', f)"}'
    Path("a.ipynb").write_text(f'{{"nbformat": 4, "metadata": {{}}, "cells": [{cell}]}}')
    code = """
import sys
from importlib.machinery import PathFinder
find = PathFinder.find_spec
PathFinder.find_spec = lambda name, *more: None if name == "mxnet" else find(name, *more)
import d2lib.__main__
"""
    result = subprocess.run([sys.executable, "-c", code, *command], capture_output=True, text=True)
    (line,) = result.stderr.splitlines()
    assert result.returncode == 1 and "Run `d2lib setup`" in line


@pytest.mark.parametrize(
    ("system", "machine", "version", "chosen"),
    [
        ("linux", "aarch64", "3.14", sys.executable),
        ("linux", "x86_64", "3.9", "3.13"),
        ("darwin", "x86_64", "3.12", sys.executable),
        ("darwin", "arm64", "3.12", "cpython-3.13-macos-x86_64-none"),
        ("win32", "win-amd64", "3.13", sys.executable),
        ("win32", "win-arm64", "3.13", "cpython-3.13-windows-x86_64-none"),
    ],
)
def test_make_chooses_a_python_that_mxnet_runs_on(system, machine, version, chosen):
    make = runpy.run_path(str(ROOT / "make.py"))
    assert make["choose_python"](system, machine, version) == chosen


@pytest.mark.parametrize(
    "name", ["README.md", "docs/installing.md", "chapters/01_start_here.ipynb"]
)
def test_the_install_cell_names_this_version(name):
    assert f"d2lib-{d2lib.__version__}-py3-none-any.whl" in (ROOT / name).read_text("utf-8")


def test_the_version_is_that_of_the_copy_that_is_imported(monkeypatch, tmp_path):
    for version in "1.0", "2.0":  # the later one goes in front
        info = tmp_path / version / f"twice-{version}.dist-info"
        info.mkdir(parents=True)
        (info / "METADATA").write_text(f"Name: twice\nVersion: {version}\n")
        monkeypatch.syspath_prepend(info.parent)
    assert installing.installed("twice", "never") == {"twice": "2.0"}


def test_without_pip_or_uv_pip_is_added_first(monkeypatch):
    calls = []
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)
    monkeypatch.setattr("shutil.which", lambda name: None)
    done = subprocess.CompletedProcess([], 0)
    monkeypatch.setattr("subprocess.run", lambda command, **_: calls.append(command[2]) or done)
    installing._pip("install", "mxnet")
    assert calls == ["ensurepip", "pip"]


def test_the_lab_starts_as_root_with_d2lib_on_its_path(monkeypatch):
    main, calls = runpy.run_path(str(ROOT / "make.py"))["main"], []
    monkeypatch.setitem(main.__globals__, "install", lambda *_, **__: None)
    monkeypatch.setitem(main.__globals__, "run", lambda *command, **_: calls.append(command))
    monkeypatch.setenv("PATH", os.environ["PATH"])
    monkeypatch.setattr("sys.argv", ["make.py", "--venv", sys.prefix, "lab"])
    main()
    assert "--allow-root" in calls[-1]
    assert Path(os.environ["PATH"].split(os.pathsep)[0]) == calls[-1][0].parent


def test_the_dev_container_keeps_its_own_environment_and_its_line_ends():
    mounts = json.loads((ROOT / ".devcontainer/devcontainer.json").read_text())["mounts"]
    assert any(mount.endswith("/.venv,type=volume") for mount in mounts)
    assert "* text=auto eol=lf" in (ROOT / ".gitattributes").read_text()
