#!/usr/bin/env bash
# Builds, tests and measures Plait, installing what each command needs. See docs/development.md.
set -euo pipefail

usage() {
  cat <<EOF
usage: ./x COMMAND
  demo              run a network, a sparse solver and an inference
  build             build the library, and the program build/release/bin/plait
  dev [TARGET...]   build quickly in build/dev, with little optimisation; by default everything
  test              build and run the tests
  package           make a wheel and a .deb in dist
  test-install      install Plait in each way into a temporary folder, and run the README there
  sanitize          run some tests under ASan, UBSan and TSan, and replay the fuzzers' findings
  fuzz TARGET ...   fuzz a reader; further arguments go to libFuzzer
  lint              check formatting, clang-tidy, ruff, mypy and the table of includes
  format            format all C++ and Python
  gpu-bundle        make build/gpu-bundle, which tests and times a GPU on another machine
  bench [NAME...]   time Plait beside its peers; --help lists the names
EOF
}

cd "$(dirname "${BASH_SOURCE[0]}")"
preset=release
build=$PWD/build/$preset
shared=${PLAIT_SHARED:-$(dirname "$PWD")/shared}
cache=${XDG_CACHE_HOME:-$HOME/.cache}/plait
source tools/prerequisites.sh

# Paths are hashed relative to the checkout, so every clone shares one cache.
export CCACHE_DIR=${CCACHE_DIR:-$cache/ccache} CCACHE_BASEDIR=$PWD
export CCACHE_SLOPPINESS=pch_defines,time_macros  # without which it cannot cache precompiled headers

# Warnings are errors with the compiler that CI uses. Every command agrees, so that they share their objects.
if is_debian_12 && [[ $HOSTTYPE == x86_64 && -z ${CXX:-} ]]; then werror=ON; else werror=OFF; fi
export PLAIT_WERROR=${PLAIT_WERROR:-$werror}

# The preset $1, with the options that follow.
configure() {
  CMAKE_CXX_COMPILER_LAUNCHER=$(command -v ccache || true)
  export CMAKE_CXX_COMPILER_LAUNCHER
  cmake --preset "$1" --log-level=WARNING -DCMAKE_CXX_COMPILER_LAUNCHER="$CMAKE_CXX_COMPILER_LAUNCHER" \
    -DPLAIT_WERROR="$PLAIT_WERROR" "${@:2}" >/dev/null
}

# With the tests and the Python extension, which `import plait` then finds in the build tree.
configure_all() {
  require "${build_packages[@]}" "${test_packages[@]}" "${python_packages[@]}" "${mpi_packages[@]}" "$@"
  enter_venv "$cache"
  configure "$preset" -DPLAIT_BUILD_TESTS=ON -DPLAIT_BUILD_PYTHON=ON -DPython_EXECUTABLE="$(command -v python)"
  export PYTHONPATH=$build/python
}

# Fills the array `cpp_files`, with new files too.
list_cpp_files() {
  local file
  cpp_files=()
  while IFS= read -r -d '' file; do
    if [[ -f $file ]]; then cpp_files+=("$file"); fi
  done < <(git ls-files -z --cached --others --exclude-standard '*.cpp' '*.hpp')
  ((${#cpp_files[@]} > 0)) || die "found no C++ files: is this a git checkout?"
}

configure_plain() {
  require "${build_packages[@]}" "$@"
  configure "$preset" -DPLAIT_BUILD_TESTS=OFF -DPLAIT_BUILD_PYTHON=OFF
}

x_build() {
  configure_plain "${mpi_packages[@]}"
  cmake --build "$build"
}

x_dev() {
  local preset=dev build=$PWD/build/dev
  configure_all
  cmake --build "$build" --target "${@:-all}"
}

show() {
  printf '\n# %s\n$ build/release/bin/plait %s\n' "$1" "${*:2}"
  "$build/bin/plait" "${@:2}"
}

x_demo() {
  configure_plain
  cmake --build "$build" --target plait_cli
  show "A network: which digit is in the picture?" \
    run examples/digits/digits.onnx -i examples/digits/seven.png --top 3 --labels examples/digits/labels.txt
  show "A sparse system: Poisson's equation on a grid" \
    solve examples/poisson/poisson.mtx.gz --method cg --precond amg
  show "A Bayesian network: the grass is wet, so has it rained?" \
    infer examples/sprinkler/sprinkler.bif --observe grass=wet
}

x_test() {
  configure_all "${opencl_packages[@]}"
  cmake --build "$build"
  export PLAIT=$build/bin/plait PLAIT_SHARED=$shared
  check "$build/bin/plait_tests" --gtest_brief=1
  check "$build/bin/plait_poplar_tests" --gtest_brief=1
  check python -m pytest -q --numprocesses auto --maxprocesses 4 --dist worksteal
  if [[ -d $shared ]]; then
    check python "$shared/check_cases.py" "$PLAIT" "$shared"/cases/*/ "$shared"/reported/*/
    check python "$shared/reported/check_defaults.py"
  else
    say "there is no $shared: skipped its command-line cases, and the tests that read its models"
  fi
}

# The preset $1, and the targets that follow.
build_sanitized() {
  require "${build_packages[@]}" "${test_packages[@]}" "${sanitizer_packages[@]}"
  configure "$1" -DCMAKE_CXX_COMPILER="$(command -v "$(llvm_tool clang++ 22)")" -DPLAIT_WERROR=OFF
  cmake --build --preset "$1" --target "${@:2}"
}

run_fuzzer() { PYTHONPATH=$PWD:$build/python python tests/fuzz/run.py "$@"; }

x_sanitize() {
  build_sanitized asan plait_fuzz plait_sanitized_tests
  build_sanitized tsan plait_sanitized_tests
  require python3-venv
  enter_venv "$cache"
  check build/tsan/bin/plait_sanitized_tests --gtest_brief=1
  check build/asan/bin/plait_sanitized_tests --gtest_brief=1 --gtest_filter='-*EachAllocation*:*EightCallers*'
  check run_fuzzer
}

x_fuzz() {
  (($# > 0)) || die "name a target: array, caffe, codelet, factor_graph, matrix, onnx or poplar"
  build_sanitized fuzz plait_fuzz
  configure_all
  cmake --build "$build"
  PLAIT=$build/bin/plait run_fuzzer "$@"
}

build_installed() {
  configure_all "${packaging_packages[@]}"
  cmake --build "$build" --target plait plait_cli plait_poplar popc
}

x_package() {
  build_installed
  tools/package.sh "$build" . dist
}

x_test_install() {
  build_installed
  export PLAIT_SHARED=$shared
  check tests/install/run.sh "$build"
}

x_lint() {
  configure_all "${lint_packages[@]}" opencl-c-headers
  list_cpp_files
  check "$(llvm_tool clang-format 16)" --dry-run --Werror "${cpp_files[@]}"
  check ruff format --check --quiet
  check ruff check --quiet
  check mypy --cache-dir "$cache/mypy"
  check python tools/check_includes.py "${cpp_files[@]}"
  check python tools/tidy.py --clang-tidy "$(llvm_tool clang-tidy 22)" --build "$build" --cache "$cache/tidy" \
    "${cpp_files[@]}"
}

x_format() {
  require git clang-format-16 python3-venv
  enter_venv "$cache"
  list_cpp_files
  "$(llvm_tool clang-format 16)" -i "${cpp_files[@]}"
  ruff check --quiet --select I --fix
  ruff format --quiet
}

x_bench() {
  # PETSc brings SuiteSparse. Without OpenBLAS, both would run on the reference BLAS.
  configure_all petsc-dev libopenblas0-pthread
  pip install --quiet --requirement bench/requirements.txt >&2
  pip install --quiet --no-deps --requirement bench/requirements-bare.txt >&2
  cmake --build "$build" --target plait_cli plait_python assembly_bench eigen_bench graph_bench petsc_bench >&2
  python -m bench "$@"
}

x_gpu_bundle() {
  configure_all git
  cmake --build "$build" --target plait_cli
  tools/gpu_bundle/make "$build" "$shared" "$PWD/build/gpu-bundle"
}

# Runs a command, and goes on if it fails, so that one run shows every failure.
failures=()
check() { "$@" || failures+=("${*:1:3}"); }

case ${1:-} in
  demo | build | test | package | test-install | sanitize | lint | format | gpu-bundle) (($# == 1)) || die "$1 takes no arguments" ;;
  bench | dev | fuzz) ;;
  -h | --help | help) usage && exit ;;
  *) usage >&2 && exit 2 ;;
esac
"x_${1//-/_}" "${@:2}"
((${#failures[@]} == 0)) || die "failed:$(printf '\n  %s' "${failures[@]}")"
