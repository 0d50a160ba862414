#include "framework/place.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>

#include "framework/error.h"
#include "framework/shape.h"

namespace oarlock {
namespace {

constexpr int64_t kHugePage = 2 << 20;

[[noreturn]] void OutOfMemory(int64_t bytes) {
  Fail(ErrorKind::kMemory, "out of memory: ", bytes, " bytes could not be allocated");
}

// Large blocks come straight from the system, so that freeing one returns it at once, and ask for
// huge pages, since a matrix read by columns touches a small page with every element.
std::shared_ptr<std::byte> MapPages(int64_t bytes) {
  const int64_t mapped = bytes + kHugePage;
  void* start = mmap(nullptr, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) OutOfMemory(bytes);
  void* aligned = start;
  size_t space = mapped;
  std::align(kHugePage, bytes, aligned, space);
  madvise(aligned, bytes, MADV_HUGEPAGE);
  return {static_cast<std::byte*>(aligned), [start, mapped](std::byte*) { munmap(start, mapped); }};
}

}  // namespace

std::shared_ptr<std::byte> Allocate(int64_t bytes) {
  if (bytes >= kHugePage) return MapPages(bytes);
  void* data = std::aligned_alloc(kAlignment, RoundUp(std::max<int64_t>(bytes, 1), kAlignment));
  if (data == nullptr) OutOfMemory(bytes);
  return {static_cast<std::byte*>(data), std::free};
}

}  // namespace oarlock
