#!/usr/bin/env bash
# Builds Poplar programs in each documented way against the Plait installed in $1. Works in the new folder $2.
set -euo pipefail
here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
prefix=$1
cxx=("${CXX:-c++}" -std=c++11)
codelets=matrix-mul-codelets.cpp
mkdir "$2" && cd "$2"
cp "$here/$codelets" .

cmake -S "$here" -B cmake -G Ninja -DCMAKE_PREFIX_PATH="$prefix" >/dev/null
cmake --build cmake
cmake/consumer $codelets

PKG_CONFIG_PATH=$(dirname "$(find "$prefix" -name plait-poplar.pc)")
export PKG_CONFIG_PATH
read -ra flags < <(pkg-config --cflags --libs plait-poplar)
"${cxx[@]}" -c "$here/consumer.cpp" "${flags[@]}"
"${cxx[@]}" consumer.o "${flags[@]}" -o with-pkg-config
./with-pkg-config $codelets
mkdir elsewhere && mv saved.poplar elsewhere
(cd elsewhere && PLAIT_CXX=absent PLAIT_CACHE_DIR=. ../with-pkg-config)

libdir=$(pkg-config --variable=libdir plait-poplar)
LIBRARY_PATH=$libdir "${cxx[@]}" consumer.o -lpoplar -lpopops -lpoplin -lpoputil -lpopnn -lpopfloat -lpva -o with-names
"$prefix/bin/popc" -O2 -I . -DUNUSED --target cpu,ipu2 -target=ipu2 $codelets -o codelets.gp
LD_LIBRARY_PATH=$libdir ./with-names codelets.gp

echo 'struct Broken { int x = missing; };' >broken.cpp
status=0
"$prefix/bin/popc" broken.cpp -o broken.gp 2>broken.txt || status=$?
[[ $status == 2 && ! -e broken.gp ]]
grep -q 'broken.cpp:1' broken.txt

# A program written for Poplar itself. The file's first line is its name.
outside=${PLAIT_SHARED:-}/seeds/000_078d9bf580802a5c.txt
if [[ -f $outside ]]; then
  tail -n +2 "$outside" >outside.cpp
  "${cxx[@]}" outside.cpp "${flags[@]}" -o outside
  ./outside 40 50 | grep 'Multiplication result OK'
  ./outside 1000 1000 | grep 'Multiplication result OK'
else
  echo "there is no $outside: skipped building it"
fi
