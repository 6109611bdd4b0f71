"""`d2lib setup`: the right MXNet for this Python, where pip's resolver cannot choose it.

MXNet's wheels demand a NumPy that current Pythons cannot have, and work with the newer one. This
file imports only the standard library, so it also runs after `pip install --no-deps`.
"""

import importlib
import importlib.util
import platform
import shutil
import subprocess
import sys
import sysconfig
from importlib import metadata

from d2lib.runtime.errors import D2libError, MXNetLoadError, one_of
from d2lib.runtime.loading import cuda

# The last release for each platform. The key is that of this Python, which may be emulated.
VERSIONS = {"linux-x86_64": "1.9.1", "linux-aarch64": "1.9.1", "darwin-x86_64": "1.9.1"}
VERSIONS |= {"win-amd64": "1.7.0.post2"}


def this_platform() -> str:
    if sys.platform == "win32":
        return sysconfig.get_platform()
    return f"{sys.platform}-{platform.machine()}"


def wanted_version() -> str:
    """The MXNet release for this Python. Where there is none, the error says what to do."""
    if (name := this_platform()) in VERSIONS:
        return VERSIONS[name]
    raise MXNetLoadError(
        f"MXNet has no wheel for {name}. Use a 64-bit Intel build of Python: in a clone of d2lib, "
        "`python make.py demo` fetches one. Or use the dev container, or Colab."
    )


def missing_mxnet() -> MXNetLoadError:
    wanted_version()
    return MXNetLoadError(
        "MXNet is not installed yet. Run `d2lib setup` once, or `d2lib.setup()` in a notebook."
    )


def require_mxnet() -> None:
    if importlib.util.find_spec("mxnet") is None:
        raise missing_mxnet()


def installed(*names: str) -> dict[str, str]:
    """The versions of those of the distributions `names` that this environment has.

    Of several copies on the path, the first is the one that Python imports.
    """
    importlib.invalidate_caches()
    firsts = {name: next(iter(metadata.distributions(name=name)), None) for name in names}
    return {name: found.version for name, found in firsts.items() if found}


def setup(device: str | None = None) -> None:
    """Install MXNet into this Python, with whatever else d2lib needs. NumPy stays as it is.

    Args:
        device: "gpu" for the CUDA build with its 4 GB of libraries, or "cpu" to go back. By
            default the build that is there stays, and a new install is for the CPU.
    """
    version, builds = wanted_version(), installed("mxnet", cuda.BUILD)
    device = device or ("gpu" if cuda.BUILD in builds else "cpu")
    on_gpu = one_of("device", device, ("cpu", "gpu")) == "gpu"
    if on_gpu and this_platform() != "linux-x86_64":
        raise D2libError("MXNet's CUDA build is for Linux on x86-64. On Windows, use it under WSL.")
    build = cuda.BUILD if on_gpu else "mxnet"

    needs = [r for r in metadata.requires("d2lib") or () if not r.startswith("mxnet")]
    needs = [r for r in needs if "extra ==" not in r]
    needs += [f"{name}=={number}" for name, number in installed("numpy").items()]
    needs += [name + pin for name, pin in cuda.LIBRARIES.items() if on_gpu]
    _pip("install", *needs)

    # The two builds share one folder, so the last one installed is the one that is imported.
    if builds != {build: version}:
        if others := builds.keys() - {build}:
            _pip("uninstall", *others)
        _pip("install", "--no-deps", "--force-reinstall", f"{build}=={version}")
        if "mxnet" in sys.modules:
            print("Restart Python or the kernel, which still holds the other MXNet.")
    numpy = installed("numpy")["numpy"]
    print(f"MXNet {version} for the {device.upper()} is installed, with NumPy {numpy}.")


def _pip(action: str, *arguments: str) -> None:
    """Run pip on this Python. Where there is none, uv does the work, or else pip is added first."""
    has_pip = importlib.util.find_spec("pip")
    if not has_pip and (uv := shutil.which("uv")):
        command = [uv, "pip", action, "--python", sys.executable]
    else:
        ensure = [sys.executable, "-m", "ensurepip"]
        if not has_pip and subprocess.run(ensure, capture_output=True).returncode:
            raise D2libError(
                "This Python has no pip, and no ensurepip to add it. Install pip or uv, and try "
                "again. On Debian or Ubuntu: sudo apt install python3-venv"
            )
        command = [sys.executable, "-m", "pip", action]
        command += ["--yes" if action == "uninstall" else "--no-warn-conflicts"]
    result = subprocess.run(
        [*command, "--quiet", *arguments], capture_output=True, text=True, errors="replace"
    )
    if result.returncode:
        print(result.stdout + result.stderr, file=sys.stderr, end="")
        raise D2libError(f"pip could not {action} what MXNet needs, for the reason above.")
