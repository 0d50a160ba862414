// Memory for the std::pmr containers of one pass or one graph, which is all freed with the
// allocator. A compile makes tens of thousands of small allocations, and this makes each a pointer
// increment.
#pragma once

#include <array>
#include <cstddef>
#include <memory_resource>

namespace oarlock {

class BumpAllocator final : public std::pmr::memory_resource {
 private:
  void* do_allocate(size_t bytes, size_t alignment) override {
    return blocks_.allocate(bytes, alignment);
  }
  void do_deallocate(void*, size_t, size_t) override {}
  bool do_is_equal(const memory_resource& other) const noexcept override { return this == &other; }

  alignas(std::max_align_t) std::array<std::byte, 4096> first_;
  std::pmr::monotonic_buffer_resource blocks_{&first_, sizeof(first_),
                                              std::pmr::new_delete_resource()};
};

}  // namespace oarlock
