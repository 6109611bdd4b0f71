"""What the CUDA build of MXNet needs, to load and to give the results that a CPU gives."""

import ctypes
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from importlib import metadata
from pathlib import Path
from typing import Any

BUILD = "mxnet-cu117"
CARDS = "compute capability 5.0 to 8.9, which is GTX 900 to RTX 40 and not H100 or RTX 50"
# NVIDIA's wheels, in the order that they depend on each other, with the version where it matters.
NAMES = "cuda-runtime cuda-nvrtc nvtx cublas cufft curand cusparse cusolver nccl"
LIBRARIES = {f"nvidia-{name}-cu11": "" for name in NAMES.split()}
LIBRARIES["nvidia-cudnn-cu11"] = "==8.5.0.96"  # the one that MXNet was compiled against

SETTINGS = {
    "NVIDIA_TF32_OVERRIDE": "0",  # MXNet asks for TF32 products, whose errors are near 1e-3
    "MXNET_USE_FUSION": "0",  # fused kernels compute some float64 functions in float32
}


def is_cuda_build(mxnet_folder: Path) -> bool:
    return any(metadata.distributions(name=BUILD, path=[str(mxnet_folder.parent)]))


def preload_libraries() -> None:
    """Load NVIDIA's wheels: they lie outside the linker's search path."""
    for wheel in LIBRARIES:
        with suppress(metadata.PackageNotFoundError):  # the system may have the library instead
            for file in sorted(metadata.files(wheel) or ()):
                if file.match("lib/*.so.*"):
                    with suppress(OSError):  # if MXNet needs it, its error names what is missing
                        ctypes.CDLL(str(file.locate()))


def seed_dropout(mx: Any) -> None:
    """Have every `Dropout` draw from MXNet's generator. cuDNN's would ignore the seed."""
    for operators in mx.nd, mx.sym:
        operators.Dropout = _without_cudnn(operators.Dropout)


def _without_cudnn(dropout: Callable[..., Any]) -> Callable[..., Any]:
    # Not `partial`, because Gluon's layer passes cudnn_off=False.
    return wraps(dropout)(lambda *args, **kwargs: dropout(*args, **kwargs | {"cudnn_off": True}))
