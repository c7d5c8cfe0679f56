#!/usr/bin/env bash
# Installs Plait in each documented way, and uses it as a user would, outside the checkout. $1 is the build folder.
set -euo pipefail
build=$1
checkout=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
unset PYTHONPATH
# All that follows is built under $scratch. By relative paths, ccache knows it for what it has built before.
export CCACHE_BASEDIR=$scratch TMPDIR=$scratch CXX=${CXX:-c++}
cd "$scratch"

# What a clone would hold, were the work in progress committed.
git init --quiet source
git -C source --work-tree="$checkout" add --all
git -C source -c user.name=test -c user.email=test -c commit.gpgsign=false commit --quiet --message=test
git -C source checkout --quiet .
here=$scratch/source/tests/install
digits=$scratch/source/examples/digits

# Builds the consumer in the folder $1 with CMake's further arguments, and runs it.
consume() {
  cmake -S "$here" -B "$@" >/dev/null
  cmake --build "$1" --target consumer --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" >/dev/null
  "$1/consumer" "$digits/digits.onnx"
}

classify() { "$1" run "$digits/digits.onnx" -i "$digits/seven.png" --top 1 --labels "$digits/labels.txt" | grep 'seven$'; }

# Runs the program $1 on two ranks, if the build has its MPI module.
share() {
  if [[ ! -f $build/lib/libplait-mpi.so ]]; then echo "skipped MPI: Plait was built without it" && return; fi
  python "$scratch/source/bench/mpi.py" 2 "$1" solve "$scratch/source/examples/poisson/poisson.mtx.gz" | grep 'on 2 ranks'
}

echo "== cmake --install, and find_package"
cmake --install "$build" --prefix first >/dev/null
mv first prefix # nothing in it may know where it was installed
classify prefix/bin/plait
share prefix/bin/plait
consume installed -G Ninja -DCMAKE_PREFIX_PATH="$scratch/prefix"
"$here/poplar/run.sh" "$scratch/prefix" poplar

echo "== add_subdirectory"
# Make compiles from within source/build/plait, so with Plait's own flags ccache holds every object.
consume source/build -G "Unix Makefiles" -DPLAIT_SOURCE="$scratch/source" -DPLAIT_WERROR="${PLAIT_WERROR:-OFF}" \
  -DCMAKE_BUILD_TYPE=Release -DCMAKE_CXX_FLAGS_RELEASE="-O2 -DNDEBUG"

echo "== the wheel, made by pip from git"
source/tools/package.sh "$build" "git+file://$scratch/source" dist
python -m venv --without-pip venv
python -m pip --python venv/bin/python install --quiet --disable-pip-version-check --no-compile dist/*.whl
classify venv/bin/plait
share venv/bin/plait
venv/bin/python "$here/consumer.py" "$digits/digits.onnx"
consume from-wheel -G Ninja -Dplait_DIR="$(venv/bin/python -m plait --cmake-dir)"

echo "== the README, on the wheel"
PATH=$scratch/venv/bin:$PATH python "$here/readme.py" source

if command -v dpkg-shlibdeps >/dev/null; then
  echo "== the .deb"
  dpkg-deb --field dist/*.deb Depends | grep libpng | grep -v mpi
  dpkg-deb --extract dist/*.deb root
  classify root/usr/bin/plait
  share root/usr/bin/plait
  consume from-deb -G Ninja -DCMAKE_PREFIX_PATH="$scratch/root/usr"
fi
