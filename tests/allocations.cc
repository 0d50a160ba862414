#include "tests/allocations.h"

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <limits>
#include <new>

namespace oarlock {
namespace {

std::atomic<int64_t> allocations = 0;
constexpr int64_t kNever = std::numeric_limits<int64_t>::max();
std::atomic<int64_t> last_allowed = kNever;

}  // namespace

int64_t CountAllocations(const std::function<void()>& action) {
  const int64_t before = allocations;
  action();
  return allocations - before;
}

bool RunsOutOfMemory(int64_t allowed, const std::function<void()>& action) {
  struct Restore {
    ~Restore() { last_allowed = kNever; }
  };
  try {
    const Restore restore;
    last_allowed = allocations + allowed;
    action();
  } catch (const std::bad_alloc&) {
    return true;
  }
  return false;
}

bool CanCountAllocations() {
  return CountAllocations([] { operator delete(operator new(1)); }) == 1;
}

}  // namespace oarlock

#ifndef OARLOCK_SANITIZED
// The standard library's other forms call these.
void* operator new(size_t bytes, std::align_val_t alignment) {
  if (++oarlock::allocations > oarlock::last_allowed) throw std::bad_alloc();
  void* memory = nullptr;
  if (posix_memalign(&memory, std::max(static_cast<size_t>(alignment), sizeof(void*)), bytes) != 0)
    throw std::bad_alloc();
  return memory;
}
void* operator new(size_t bytes) {
  return operator new(bytes, std::align_val_t{__STDCPP_DEFAULT_NEW_ALIGNMENT__});
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t) noexcept { std::free(memory); }
void operator delete(void* memory, std::align_val_t) noexcept { std::free(memory); }
void operator delete(void* memory, size_t, std::align_val_t) noexcept { std::free(memory); }
#endif
