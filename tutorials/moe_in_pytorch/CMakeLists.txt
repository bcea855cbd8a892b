cmake_minimum_required(VERSION 3.25)
project(MoeInPyTorch CXX)

find_package(Heddle 0.1 REQUIRED)

# The `heddle` command with this operator added. It tunes it, and compiles it below.
add_executable(moe operators.cpp)
target_link_libraries(moe PRIVATE Heddle::main)

set(tensors "source=bf16[n,1024]" "weight=f32[n]" "token=i64[n]")
set(grad_out "grad_out=bf16[m,1024]")
heddle_add_kernel(combine GENERATOR moe ARGS ${tensors} RECORDS records.jsonl CUBINS sm_90)
heddle_add_kernel(combine_backward OPERATOR combine GRADIENT GENERATOR moe ARGS ${tensors} ${grad_out}
                  RECORDS records.jsonl CUBINS sm_90)

# After `train.py --save BUILD/batch.safetensors`, on a machine with a GPU. The kernels take any
# number of tokens.
list(TRANSFORM tensors PREPEND --arg= OUTPUT_VARIABLE flags)
list(APPEND flags --set tokens=8192 --trials 24 --records ${CMAKE_CURRENT_SOURCE_DIR}/records.jsonl)
add_custom_target(tune VERBATIM USES_TERMINAL
  COMMAND moe tune combine batch.safetensors ${flags}
  COMMAND moe tune combine batch.safetensors ${flags} --gradient --arg=${grad_out})
