#!/usr/bin/env bash
# Installs the CMake package (from the build folder $1) and the Python package, and uses each as a user would.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."
unset PYTHONPATH
digits=examples/digits
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

cmake --install "$1" --prefix "$scratch/prefix" >/dev/null
cmake -S tests/install -B "$scratch/consumer" -G Ninja -DCMAKE_PREFIX_PATH="$scratch/prefix" >/dev/null
cmake --build "$scratch/consumer"
"$scratch/consumer/consumer" $digits/digits.onnx
"$scratch/prefix/bin/plait" run $digits/digits.onnx -i $digits/seven.png --top 1 --labels $digits/labels.txt |
  grep 'seven$'

# Moved, to show that nothing in it knows where it was installed.
mv "$scratch/prefix" "$scratch/moved"
tests/install/poplar/run.sh "$scratch/moved" "$scratch/poplar"

# With the compiler and flags of build/release, in a folder as deep, ccache already holds the library.
export CXX=${CXX:-c++}
rm -rf build/wheel
python -m venv "$scratch/venv"
"$scratch/venv/bin/pip" install --quiet . \
  --config-settings=build-dir=build/wheel --config-settings=cmake.define.PLAIT_WERROR="${PLAIT_WERROR:-ON}"
"$scratch/venv/bin/python" tests/install/consumer.py $digits/digits.onnx
