#!/usr/bin/env bash
# usage: package.sh BUILD SOURCE OUT
# Makes a .deb from the CMake build folder BUILD, and a wheel from SOURCE, which is a folder or a URL for pip.
# Needs the tools in requirements.txt.
set -euo pipefail
build=$1 source=$2 out=$3
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
mkdir -p "$out"

if command -v dpkg-shlibdeps >/dev/null; then
  cpack --config "$build/CPackConfig.cmake" -B "$scratch/deb" >/dev/null
  mv "$scratch"/deb/*.deb "$out"
else
  echo "there is no dpkg-shlibdeps: made no .deb"
fi

# With the compiler, the flags and the nanobind of build/release, in a folder as deep, ccache holds every object.
CXX=${CXX:-c++} python -m pip wheel --quiet --disable-pip-version-check --no-deps --wheel-dir "$scratch" \
  --no-build-isolation --check-build-dependencies --config-settings=build-dir=build/wheel \
  --config-settings=cmake.define.PLAIT_WERROR="${PLAIT_WERROR:-OFF}" "$source"
# Copies in the shared libraries that a user's machine may lack, but for MPI, which must be that machine's own.
auditwheel repair --exclude 'libmpi.so*' --exclude 'libmetis.so*' --wheel-dir "$out" "$scratch"/*.whl \
  2>"$scratch/log" || { cat "$scratch/log" >&2 && exit 1; }
ls "$out"/plait*
