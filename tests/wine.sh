#!/usr/bin/env bash
# `make test-wine`: the tests on a Windows Python and MXNet 1.7. It needs wine and micromamba.
set -euo pipefail
cd "$(dirname "$0")/.."
home="$PWD/.tools/wine"
export WINEPREFIX="$home/prefix" WINEDEBUG=-all PATH="$PATH:$PWD/.tools/bin"
export WINEPATH="Z:$home/python/Library/bin" WINEDLLOVERRIDES=ucrtbase=n,b # Microsoft's own

if [ ! -e "$home/python/python.exe" ]; then
  mkdir -p "$home"
  wine winecfg -v win10
  micromamba create --yes --quiet --prefix "$home/python" --platform win-64 -c conda-forge python=3.12
fi
# Wine 8 lacks these two, and Python does without them.
rm -f "$home/python/DLLs/_wmi.pyd"
echo "import _winapi; del _winapi.CopyFile2" >"$home/python/Lib/sitecustomize.py"

install() {
  uv pip install --quiet --python .venv/bin/python --target "$home/python/Lib/site-packages" \
    --python-platform windows --python-version 3.12 "$@"
}
# Wine 8 cannot load what a current Rust compiles, so three packages are older than the lock file's.
# NumPy is the one that pip would give a student.
install --reinstall-package d2lib '.[test]' 'typer<0.28' 'rpds-py<0.18' 'hypothesis<6.150' 'numpy>=2' \
  --constraint <(grep -v -E '^(typer|rpds-py|jsonschema|hypothesis|numpy)=' requirements.lock)
install --no-deps "mxnet==$(.venv/bin/python -c 'from d2lib.runtime.loading.installing import VERSIONS as v; print(v["win-amd64"])')"

# Through a pipe, because Windows cannot use every kind of Unix stream.
wine "$home/python/python.exe" -m pytest --numprocesses 2 "$@" 2>&1 </dev/null | cat
