import copy
import json
import os
import subprocess
import sys

import mxnet as mx
import numpy as np
import pytest

from d2lib.runtime.loading import libraries, tuning

THREAD_SETTINGS = ("OMP_NUM_THREADS", "GOMP_SPINCOUNT")


def python(code, **settings):
    env = {k: v for k, v in os.environ.items() if k not in THREAD_SETTINGS} | settings
    return subprocess.run([sys.executable, "-c", code], env=env, capture_output=True, text=True)


# What the OpenMP runtime read when it loaded, not merely what the environment holds afterwards.
THREADS = "import ctypes; print(ctypes.CDLL('libgomp.so.1').omp_get_max_threads())"


@pytest.mark.skipif(sys.platform != "linux", reason="asks GNU OpenMP")
@pytest.mark.parametrize("imports", ["import mxnet", "import d2lib, mxnet"])
def test_mxnet_loads_tuned_in_either_order(imports):
    result = python(f"{imports}; {THREADS}", OMP_DISPLAY_ENV="verbose")
    assert int(result.stdout) == tuning.usable_cores()
    assert "GOMP_SPINCOUNT = '200'" in result.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="asks GNU OpenMP")
def test_python_s_thread_keeps_no_team_beside_the_engine_s():
    code = """
import mxnet as mx, numpy, psutil, time
from d2lib.runtime.loading.tuning import release_own_threads
(mx.nd.array(numpy.ones(10**6)) + 1).asnumpy()
time.sleep(0.2)
before = psutil.Process().num_threads()
release_own_threads()
time.sleep(0.2)
print(before - psutil.Process().num_threads())
"""
    assert python(code, OMP_NUM_THREADS="2").stdout.strip() == "0"


def test_the_users_settings_win():
    mine = {"OMP_NUM_THREADS": "7", "GOMP_SPINCOUNT": "1", "OPENBLAS_CORETYPE": "Nehalem"}
    always = {"MXNET_CPU_PARALLEL_SIZE": "5", "OPENBLAS_THREAD_TIMEOUT": "20"}
    mine |= always
    assert tuning.tuned_settings(mine, 4, avx2=True) == {}
    others = {"MXNET_OMP_MAX_THREADS": "1", "OMP_WAIT_POLICY": "active", **always}
    assert tuning.tuned_settings(others, 4, avx2=False) == {}
    assert tuning.tuned_settings({}, 4, avx2=True) == {
        "OMP_NUM_THREADS": "4",
        "GOMP_SPINCOUNT": "200",
        "MXNET_CPU_PARALLEL_SIZE": "2147483647",
        "OPENBLAS_THREAD_TIMEOUT": "16",
        "OPENBLAS_CORETYPE": "Haswell",
    }


def test_a_child_process_gets_none_of_the_tuning():
    code = """
import os, subprocess, sys
child = lambda: subprocess.check_output([sys.executable, "-c", "import os; print(os.environ)"])
before = dict(os.environ), child()
import mxnet
added = set(os.environ) - set(before[0])
assert added <= {"NVIDIA_TF32_OVERRIDE", "MXNET_USE_FUSION"} and (added or child() == before[1])
"""
    assert python(code).returncode == 0


@pytest.mark.skipif(sys.platform != "linux", reason="asks GNU OpenMP")
def test_one_switch_turns_all_tuning_off():
    code = "import mxnet; from d2lib.runtime.loading.tuning import applied; print(applied)"
    result = python(code, D2LIB_TUNING="0", OMP_DISPLAY_ENV="verbose")
    assert result.stdout == "{}\n" and "GOMP_SPINCOUNT = '300000'" in result.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="only there is the count changed")
@pytest.mark.parametrize("own", [False, True])
def test_a_small_network_gets_one_thread_for_a_while_unless_the_user_chose(own):
    code = """
import ctypes, mxnet as mx
from d2lib.runtime.engine.gluon_internals import run_in_worker
from d2lib.runtime.engine.threads import threads_for
gomp, seen = ctypes.CDLL("libgomp.so.1"), []
count = lambda: run_in_worker(lambda: seen.append(gomp.omp_get_max_threads()), mx.cpu())
try:
    with threads_for(10, 1, mx.cpu()):
        count()
        1 / 0
except ZeroDivisionError:
    count()
with threads_for(1e9, 1, mx.cpu()):
    count()
print(seen)
"""
    cores = tuning.usable_cores()
    result = python(code, **{"OMP_NUM_THREADS": "3"} if own else {})
    assert json.loads(result.stdout) == ([3, 3, 3] if own else [1, cores, cores])


def test_a_deep_copy_trains_on_its_own_context(ctx):
    layer = mx.gluon.nn.Dense(1, in_units=2)
    layer.initialize(ctx=ctx)
    twin = copy.deepcopy(layer)
    with mx.autograd.record():
        loss = twin(mx.nd.ones((1, 2), ctx))
    loss.backward()
    assert twin.weight.data().context == ctx and (twin.weight.data() == layer.weight.data()).min()
    assert (twin.weight.grad().sum(), layer.weight.grad().sum()) == (2, 0)


def test_a_program_without_mxnet_is_not_affected():
    code = """
import importlib.util, json, os, sys
assert importlib.util.find_spec("mxnet")
loaded = [name for name in ("d2lib", "numpy", "mxnet") if name in sys.modules]
import numpy
patched = {"Inf", "bool"} <= vars(numpy).keys()
print(json.dumps([loaded, patched, os.environ.get("OMP_NUM_THREADS")]))
"""
    assert json.loads(python(code).stdout) == [[], False, None]


def test_numpy_is_left_as_it_was():
    code = """
import sys, numpy
before = set(vars(numpy)), numpy.get_printoptions(), repr(numpy.float32(1))
import mxnet
lent = {n for n, v in vars(numpy).items() if n not in before[0] and type(v) is not type(sys)}
assert lent <= {"bool", "Inf"} and "distutils.version" not in sys.modules, lent
assert before[1:] == (numpy.get_printoptions(), repr(numpy.float32(1)))
"""
    assert python(code).returncode == 0


def test_operators_take_numpy_scalars_inside_tuples():
    shape = (np.int64(2), np.int32(3))
    assert mx.nd.zeros(shape).shape == (2, 3)
    assert mx.nd.ones(shape).sum(axis=(np.int64(1),), keepdims=np.True_).shape == (2, 1)
    assert mx.sym.var("X", shape=shape).tile(reps=shape).infer_shape()[1] == [(4, 9)]
    assert mx.nd.moveaxis(mx.nd.zeros(shape), 0, 1).shape == (3, 2)


def test_doctor_says_why_mxnet_cannot_load_and_what_to_run(tmp_path):
    (tmp_path / "mxnet").mkdir()
    broken = "raise OSError('libgomp.so.1: cannot open shared object file')"
    (tmp_path / "mxnet" / "__init__.py").write_text(broken)
    result = python("import sys; sys.argv[1:] = ['doctor']; import d2lib.__main__")
    assert result.returncode == 1 and "usable cores" in result.stdout
    (line,) = result.stderr.splitlines()
    assert "libgomp.so.1" in line and "apt-get install libgomp1" in line


@pytest.mark.parametrize(
    ("missing", "advice"),
    [("libamath.so", "liblapacke"), ("libcuda.so.1", "driver"), ("libcudnn.so.8", "--device gpu")],
)
def test_each_missing_library_has_its_remedy(missing, advice):
    assert advice in libraries.remedy(OSError(f"{missing}: cannot open shared object file"))


@pytest.mark.skipif(os.name == "nt", reason="Wine makes no links")
def test_arm_libraries_are_linked_once(tmp_path, monkeypatch):
    for name in libraries.ARM_STAND_INS.values():
        (tmp_path / name).write_text(name)
    monkeypatch.setattr(libraries, "SYSTEM_FOLDERS", ["/nowhere", tmp_path])
    (package := tmp_path / "mxnet").mkdir()
    for _ in range(2):
        libraries.link_arm_libraries(package)
    assert {link.name: link.read_text() for link in package.iterdir()} == libraries.ARM_STAND_INS


def test_doctor_reports_and_tests(cli):
    status, output, _ = cli("doctor")
    assert status == 0
    for word in mx.__version__, "OMP_NUM_THREADS", "GPUs", "data folder", "GRU learns":
        assert word in output


def test_ctrl_c_inside_a_destructor_is_not_lost():
    code = """
import signal, time, mxnet
import signal
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
class Array:
    def __del__(self):
        signal.raise_signal(signal.SIGINT)
try:
    Array()
    for _ in range(3000):
        time.sleep(0.01)
except KeyboardInterrupt:
    print("stopped")
"""
    result = python(code)
    assert (result.stdout, result.stderr) == ("stopped\n", "")
