#!/usr/bin/env bash
# Runs clang-tidy on one file, from the root. Further arguments are flags for the compiler.
set -euo pipefail
file=$1
flags=("${@:2}")

# Halide.h's unused templates take a quarter of the time. The prelude's must be checked unused.
[[ $file == *prelude_test* ]] || flags+=(-fdelayed-template-parsing)

# clang-tidy cannot precompile a header, but it can keep a module. That must come before any standard
# header, and is given only to files that include Halide.h themselves.
included=$(c++ -M -MG -nostdinc -w -I. -I{cli,dsl,notebook,runtime,schedules}/include "$file")
if [[ $included == *Halide.h* ]]; then
  module=halide
  [[ $included != *gmock/gmock.h* ]] || module=halide_and_gmock
  flags+=(-fmodules -fno-implicit-module-maps -fmodules-validate-system-headers
    "-fmodules-cache-path=$PWD/build/lint/modules" "-fmodule-map-file=$PWD/cmake/lint/module.modulemap"
    "-include$PWD/cmake/lint/$module.h")
fi
# Huge pages and a larger cache for malloc save nearly a tenth.
export GLIBC_TUNABLES=glibc.malloc.hugetlb=1:glibc.malloc.top_pad=67108864:glibc.malloc.tcache_count=2000
exec clang-tidy --quiet -p build/lint "${flags[@]/#/--extra-arg=}" "$file"
