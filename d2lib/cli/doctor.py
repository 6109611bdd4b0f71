"""`d2lib doctor`: what it finds out about this machine."""

import os
import platform
import sys
import warnings
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import typer

import d2lib
from d2lib.data.downloads import DOWNLOADS, cache_folder, user_folder
from d2lib.runtime.errors import D2libError
from d2lib.runtime.loading import cuda, tuning

if TYPE_CHECKING:
    import mxnet as mx


app = typer.Typer()


@app.command()
def doctor() -> None:
    """Report versions, CPU, threads, GPUs and the data folder, and run a short self-test."""
    for name, finding in findings():
        print(f"{name:<22}{finding}", flush=True)


def findings() -> Iterator[tuple[str, str]]:
    """(name, finding) pairs. Those that need no MXNet come first, in case it does not load."""
    yield "d2lib", d2lib.__version__
    yield "Python", f"{platform.python_version()} ({sys.executable})"
    yield "NumPy", np.__version__
    yield "system", platform.platform()
    avx2 = "with" if tuning.has_avx2() else "without"
    yield "CPU", f"{platform.machine()} {avx2} AVX2, {tuning.usable_cores()} usable cores"
    yield "data folder", f"{user_folder() or 'D2LIB_DATA is not set'}; cache {cache_folder()}"
    own = user_folder() or cache_folder()
    present = [n for n, d in DOWNLOADS.items() if d.cached.exists() or (own / d.filename).exists()]
    yield "downloaded data", ", ".join(present) or "none; the offline data sets need nothing"

    import mxnet as mx

    features = mx.runtime.Features()
    built_with = [name for name in ("MKLDNN", "OPENMP", "CUDA") if features.is_enabled(name)]
    yield "MXNet", f"{mx.__version__} ({', '.join(built_with)})"
    names = ["OMP_NUM_THREADS", "GOMP_SPINCOUNT", "OPENBLAS_CORETYPE"]
    for name in names + list(cuda.SETTINGS if "CUDA" in built_with else ()):
        if name in tuning.applied:
            yield name, f"{tuning.applied[name]} (set by d2lib while MXNet loaded)"
        else:
            yield (
                name,
                f"{os.environ[name]} (from the environment)" if name in os.environ else "not set",
            )
    gpus = [ctx for ctx in d2lib.try_all_gpus() if ctx.device_type == "gpu"]
    advice = "this build is for the CPU. On Linux, see `d2lib setup --device gpu`"
    if "CUDA" in built_with:
        advice = f"check the driver with nvidia-smi. The card needs {cuda.CARDS}"
    yield "GPUs", ", ".join(map(str, gpus)) or f"none ({advice})"
    for ctx in mx.cpu(), *gpus:
        yield f"self-test on {ctx}", _self_test(ctx)


def _self_test(ctx: "mx.Context") -> str:
    from mxnet import nd

    # Old OpenBLAS kernels are wrong on some CPUs, and only for products this large.
    X = np.random.default_rng(0).normal(size=(300, 300))
    if not np.allclose(nd.dot(nd.array(X, ctx), nd.array(X, ctx)).asnumpy(), X @ X, atol=0.1):
        raise D2libError(f"Matrix products on {ctx} are wrong. Try OPENBLAS_CORETYPE=Sandybridge.")
    small: dict[str, Any] = {"num_hiddens": 32, "batch_size": 4, "num_steps": 8, "epochs": 3}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # that this text repeats itself
        trained = d2lib.train_language_model(text="banana " * 300, ctx=ctx, report=len, **small)
    loss = trained.losses[-1]
    if loss > 0.2:
        raise D2libError(f"A tiny GRU did not learn on {ctx}: its loss is {loss:.3f}.")
    return f"ok: products are right, and a tiny GRU learns (loss {loss:.3f})"
