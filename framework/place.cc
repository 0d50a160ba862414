#include "framework/place.h"

#include <malloc.h>
#include <sys/mman.h>

#include <algorithm>
#include <new>

#include "framework/error.h"
#include "framework/shape.h"

namespace oarlock {
namespace {

constexpr int64_t kHugePage = 2 << 20;

[[noreturn]] void OutOfMemory(int64_t bytes) {
  Fail(ErrorKind::kMemory, "out of memory: ", bytes, " bytes could not be allocated");
}

// Large blocks are mapped directly, so that freeing one returns it to the system at once. They ask
// for huge pages, since reading a matrix by columns would touch another small page with every
// element.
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
  // One plain allocation holds the elements and their count of references. An aligned one would
  // take several times as long.
  const size_t padded = RoundUp(std::max<int64_t>(bytes, 1), kAlignment);
  size_t space = padded + kAlignment - 1;
  try {
    // NOLINTNEXTLINE(modernize-avoid-c-arrays)
    const auto block = std::make_shared_for_overwrite<std::byte[]>(space);
    void* data = block.get();
    return {block, static_cast<std::byte*>(std::align(kAlignment, padded, data, space))};
  } catch (const std::bad_alloc&) {
    OutOfMemory(bytes);
  }
}

void ReturnFreedMemory() { malloc_trim(0); }

}  // namespace oarlock
