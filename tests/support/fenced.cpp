#include "tests/support/fenced.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <system_error>

#include "runtime/tensor_view.h"

namespace heddle::test {

Fenced::Fenced(const Array& array) : view_(array) {
  constexpr int64_t kFenceBytes = 1 << 20;
  const rt::ByteRange bytes = rt::bytes_of(array.dl_tensor());
  const int64_t size = array.type().bytes(), page = sysconf(_SC_PAGESIZE);
  const int64_t lowest =
      array.count() == 0 ? 0 : (bytes.first - reinterpret_cast<intptr_t>(array.data())) / size;
  const int64_t span = (bytes.last - bytes.first) / size;
  const Array block(array.type(), {span + (page + kFenceBytes) / size});
  const int64_t skipped = page - reinterpret_cast<intptr_t>(block.address(span)) % page;
  char* const first = static_cast<char*>(block.data()) + skipped;
  std::memcpy(first, static_cast<char*>(array.data()) + lowest * size, span * size);
  view_ = block.view(array.shape(), array.strides(), skipped / size - lowest);

  if (mprotect(first + span * size, kFenceBytes, PROT_NONE) != 0)
    throw std::system_error(errno, std::generic_category(), "mprotect");
  fence_.reset(first + span * size,
               [](void* fence) { mprotect(fence, kFenceBytes, PROT_READ | PROT_WRITE); });
}

}  // namespace heddle::test
