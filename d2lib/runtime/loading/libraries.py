"""The native libraries that MXNet's wheels need and do not ship."""

import sys
from contextlib import suppress
from pathlib import Path

# The aarch64 wheel asks for Arm's own maths libraries, but calls only standard functions.
ARM_STAND_INS = {
    "libarmpl_lp64_mp.so": "libopenblas.so.0",
    "libamath.so": "liblapacke.so.3",
    "libastring.so": "libm.so.6",
}
SYSTEM_FOLDERS = ("/usr/lib/aarch64-linux-gnu", "/lib/aarch64-linux-gnu", "/usr/lib64", "/usr/lib")


def link_arm_libraries(mxnet_folder: Path) -> None:
    """Link the missing names to the system's libraries, in the folder that MXNet searches."""
    for wanted, stand_in in ARM_STAND_INS.items():
        link = mxnet_folder / wanted
        paths = (Path(folder, stand_in) for folder in SYSTEM_FOLDERS)
        target = next(filter(Path.exists, paths), None)
        if target and not link.exists():
            with suppress(FileExistsError):  # another process was quicker
                link.symlink_to(target)


def remedy(error: OSError) -> str:
    """What to run, given the error from loading MXNet."""
    message = str(error)
    if isinstance(error, PermissionError):
        return "Run `d2lib doctor` once as the owner of this environment, to link its libraries."
    if any(name in message for name in (*ARM_STAND_INS, *ARM_STAND_INS.values())):
        return "Run: sudo apt-get install libopenblas0 liblapacke libgomp1"
    if "libgomp" in message or "libquadmath" in message:
        return "Run: sudo apt-get install libgomp1 libquadmath0"
    if "libcuda.so" in message:
        return "This is the CUDA build: install NVIDIA's driver, or run `d2lib setup --device cpu`."
    if any(name in message for name in ("libcu", "libnv", "libnccl")):
        return "Run `d2lib setup --device gpu` for its libraries, or `--device cpu` to go back."
    if sys.platform == "win32":
        return "Install Microsoft's Visual C++ Redistributable for x64, and run `d2lib setup`."
    return "Uninstall mxnet with pip, and run `d2lib setup`."
