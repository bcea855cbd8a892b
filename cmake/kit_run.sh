#!/usr/bin/env bash
# run                    the GPU tests, then the benchmark into ./heddle-bench.json
# run test [ARGS]        the GPU tests; ARGS go to GoogleTest
# run pytorch [ARGS]     the tests that need PyTorch, on the GPU too; ARGS go to unittest
# run apps [ARGS]        builds and runs the tutorials' apps; ARGS go to unittest
# run notebooks          runs the notebooks as compiled programs
# run bench [ARGS]       the benchmark; ARGS go to bench/run.py
# run production [ARGS]  checks and times the gallery or its --gradients; ARGS go to bench/run_production.py
# run COMMAND...         any command, with the kit's programs and Python package on the paths
set -euo pipefail
kit=$(cd "$(dirname "$0")" && pwd)
cuda=${CUDA_HOME:-/usr/local/cuda}
export PATH=$kit/bin:$PATH:$cuda/bin PYTHONPATH=$kit/python PYTHONUNBUFFERED=1
export LD_LIBRARY_PATH=$kit/lib:$kit/lib/heddle:${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$cuda/lib64
export HEDDLE_PREFIX=$kit HEDDLE_TESTS_DIR=$kit/tests

halide=$kit/lib/heddle/libHalide.so
if [ ! -e "$halide" ]; then
  python3 -c 'import lzma, shutil, sys; shutil.copyfileobj(lzma.open(sys.argv[1]), sys.stdout.buffer)' \
    "$halide.xz" > "$halide.$$"
  mv "$halide.$$" "$halide"
fi

run_tests() {
  # Without a GPU every test would be skipped, and pass.
  python3 -c 'import sys, torch; sys.exit(None if torch.cuda.is_available() else "PyTorch finds no GPU")'
  local shards status=0
  shards=$(nproc)
  seq 0 $((shards - 1)) | GTEST_TOTAL_SHARDS=$shards xargs -P "$shards" -I {} \
    env GTEST_SHARD_INDEX={} heddle_tests --gtest_filter='*/cuda:Gpu*-GpuAlone*' --gtest_brief=1 "$@" || status=1
  heddle_tests --gtest_filter='GpuAlone*' --gtest_brief=1 || status=1
  python3 "$kit/tests/python/edge_cases.py" cuda || status=1
  python3 -m unittest discover -s "$kit/tests/python" -p 'gpu_*.py' || status=1
  return $status
}

case ${1:-all} in
  all) run_tests; python3 "$kit/bench/run.py" --json heddle-bench.json ;;
  test) shift; run_tests "$@" ;;
  pytorch) shift; PYTHONPATH+=:$kit/tests/python python3 -m unittest discover -s "$kit/tests/python/pytorch" "$@" ;;
  apps) shift; cd "$kit/tests/python"; python3 test_package.py "${@:-Apps}" ;;
  notebooks) python3 "$kit/as_programs.py" "$kit" "$kit/tutorials/notebooks" ;;
  bench) shift; python3 "$kit/bench/run.py" "$@" ;;
  production) shift; python3 "$kit/bench/run_production.py" "$@" ;;
  *) exec "$@" ;;
esac
