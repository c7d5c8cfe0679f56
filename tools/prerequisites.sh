# shellcheck shell=bash
# What ./x needs on the machine, by Debian 12's names, and how to get it.

build_packages=(g++ cmake ninja-build ccache libpng-dev libjpeg-dev zlib1g-dev
  libeigen3-dev libhwy-dev libfmt-dev libprotozero-dev libxxhash-dev libcli11-dev nlohmann-json3-dev)
test_packages=(libgmock-dev pkg-config locales)
opencl_packages=(ocl-icd-libopencl1 pocl-opencl-icd oclgrind opencl-c-headers)
mpi_packages=(libopenmpi-dev openmpi-bin libmetis-dev)
python_packages=(python3-venv python3-dev)
packaging_packages=(git make dpkg-dev file)
sanitizer_packages=(clang-22 libclang-rt-22-dev)
lint_packages=(git clang-format-16 clang-tidy-22)
# Other systems can do without these: CMake fetches the libraries, ccache only saves time, dpkg makes the .deb, and
# tests are skipped without OpenCL, MPI or locales.
optional_packages=(ccache libeigen3-dev libhwy-dev libfmt-dev libprotozero-dev libxxhash-dev libcli11-dev
  nlohmann-json3-dev libgmock-dev dpkg-dev locales "${opencl_packages[@]}" "${mpi_packages[@]}" petsc-dev
  libopenblas0-pthread)

say() { echo "x: $*" >&2; }
die() { say "$@" && exit 1; }

has_header() { printf '#if !__has_include(<%s>)\n#error\n#endif\n' "$1" | "${CXX:-c++}" -E -x c++ -; }

# Prints the name of an LLVM tool of version $2 or later. That version comes first, since it is CI's.
llvm_tool() {
  local name
  for name in "$1-$2" "$1" "$1"-{17..25}; do
    if [[ $("$name" --version 2>&1) =~ version\ ([0-9]+) ]] && ((BASH_REMATCH[1] >= $2)); then
      echo "$name" && return
    fi
  done
  return 1
}

# Looks for the thing itself, so that it may have come from anywhere.
is_present() {
  case $1 in
    g++) command -v "${CXX:-c++}" ;;
    dpkg-dev) command -v dpkg-shlibdeps ;;
    ninja-build) command -v ninja ;;
    clang-*) llvm_tool "${1%-*}" "${1##*-}" ;;
    libclang-rt-*) compgen -G "$("$(llvm_tool clang 22)" -print-resource-dir)/lib/*/libclang_rt.fuzzer*.a" ;;
    libcli11-dev) has_header CLI/CLI.hpp ;;
    libeigen3-dev) has_header eigen3/Eigen/Core ;;
    libfmt-dev) has_header fmt/format.h ;;
    libgmock-dev) has_header gmock/gmock.h ;;
    libhwy-dev) has_header hwy/highway.h ;;
    libjpeg-dev) has_header jpeglib.h ;;
    libmetis-dev) has_header metis.h ;;
    libopenblas0-pthread) [[ $(/sbin/ldconfig -p) == *libopenblas.so.0* ]] ;;
    libopenmpi-dev) [[ $(mpicc -show) =~ -I([^ ]+) && -f ${BASH_REMATCH[1]}/mpi.h ]] ;;
    libpng-dev) has_header png.h ;;
    libprotozero-dev) has_header protozero/pbf_reader.hpp ;;
    libxxhash-dev) has_header xxhash.h ;;
    locales) test -d /usr/share/i18n/locales ;;
    nlohmann-json3-dev) has_header nlohmann/json.hpp ;;
    ocl-icd-libopencl1) [[ $(/sbin/ldconfig -p) == *libOpenCL.so.1* ]] ;;
    opencl-c-headers) has_header CL/cl.h ;;
    openmpi-bin) command -v mpirun ;;
    petsc-dev) pkg-config --exists PETSc ;;
    pocl-opencl-icd) test -f /etc/OpenCL/vendors/pocl.icd ;;
    python3-venv) python3 -c 'import ensurepip, venv' ;;
    python3-dev) test -f "$(python3 -c 'import sysconfig; print(sysconfig.get_path("include"))')/Python.h" ;;
    zlib1g-dev) has_header zlib.h ;;
    *) command -v "$1" ;;
  esac
} &>/dev/null

is_debian_12() { grep -qsx 'ID=debian' /etc/os-release && grep -qsx 'VERSION_ID="12"' /etc/os-release; }

# Installs those of the packages that are missing. On other systems, lists them.
require() {
  local package missing=() essential=() as_root=()
  for package; do
    is_present "$package" && continue
    missing+=("$package")
    [[ " ${optional_packages[*]} " == *" $package "* ]] || essential+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0

  if is_debian_12; then
    if ((EUID != 0)); then
      is_present sudo || die "as root, run: apt-get install ${missing[*]}"
      as_root=(sudo)
    fi
    say "installing ${missing[*]}"
    "${as_root[@]}" apt-get update -qq || say "could not update every package list; trying with those at hand"
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
      apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
  elif ((${#essential[@]} > 0)); then
    die "install your system's equivalents of these Debian packages, then try again: ${missing[*]}"
  else
    say "going on without ${missing[*]}; CMake will download any library among them"
  fi
}

# Puts the pinned Python tools on PATH. Each interpreter and list of pins has an environment under $1.
enter_venv() {
  local venv
  venv=$1/venv-$(python3 -c 'import sys; print(sys.base_prefix, sys.version)' |
    cat - tools/requirements.txt | cksum | cut -d' ' -f1)
  if [[ ! -f $venv/ready ]]; then
    say "installing the Python packages in tools/requirements.txt into $venv"
    python3 -m venv --clear "$venv"
    "$venv/bin/pip" install --quiet --requirement tools/requirements.txt
    touch "$venv/ready"
  fi
  PATH=$venv/bin:$PATH
}
