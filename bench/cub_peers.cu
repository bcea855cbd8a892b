// CUB's device-wide primitives on bf16, as peers. cub_peers.py compiles this with the toolkit's
// nvcc. As in CUB, a call with no scratch memory only says how much it needs.
#include <cuda_bf16.h>
#include <thrust/iterator/transform_iterator.h>
#include <thrust/iterator/transform_output_iterator.h>

#include <cub/device/device_scan.cuh>
#include <cub/device/device_select.cuh>

namespace {

template <typename To>
struct Convert {
  template <typename From>
  __device__ To operator()(From value) const {
    return static_cast<To>(value);
  }
};

}  // namespace

extern "C" int cub_select(void* scratch, size_t* bytes, int size, __nv_bfloat16* out,
                          long long* count, const __nv_bfloat16* x, const bool* mask) {
  return cub::DeviceSelect::Flagged(scratch, *bytes, x, mask, out, count, size);
}

// Summed in fp32, as Heddle's is.
extern "C" int cub_scan(void* scratch, size_t* bytes, int size, __nv_bfloat16* out,
                        long long* /*count*/, const __nv_bfloat16* x) {
  return cub::DeviceScan::InclusiveSum(
      scratch, *bytes, thrust::make_transform_iterator(x, Convert<float>()),
      thrust::make_transform_output_iterator(out, Convert<__nv_bfloat16>()), size);
}
