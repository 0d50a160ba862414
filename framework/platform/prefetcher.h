// Memory that will soon be wanted. Elementwise work waits for memory and leaves the arithmetic
// units idle, and a product does the opposite. So a product fetches, a few lines at a time, what
// the work after it will touch. This is only ever a hint: it changes no result, and any address is
// safe.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

#include "framework/shape.h"

namespace oarlock {

[[gnu::always_inline]] inline void FetchIntoL2(const void* address) {
  __builtin_prefetch(address, 0, 2);
}

// Also takes the line from other cores' caches, which a write would otherwise have to wait for.
[[gnu::always_inline]] inline void FetchToWrite(const void* address) {
#if defined(__x86_64__)
  // The builtin emits this only for some targets.
  asm("prefetchw %0" : : "m"(*static_cast<const char*>(address)));
#else
  __builtin_prefetch(address, 1);
#endif
}

class Prefetcher {
 public:
  void Clear() { next_ = count_ = lines_ = done_ = 0; }
  bool empty() const { return next_ == count_; }

  // Rows of `bytes` each, which start `stride` bytes apart. Such areas are fetched in the order
  // given, and those past the first few dozen not at all.
  void Add(const std::byte* first, int64_t bytes, int64_t rows = 1, int64_t stride = 0,
           bool written = false) {
    if (count_ == std::ssize(areas_) || rows <= 0) return;
    areas_[count_++] = {first, bytes, rows, stride, written};
    lines_ += rows * CeilDiv(bytes, kLineBytes);
  }

  // Sets the pace at which this many bursts fetch all that is left, or else as much as they can.
  void SpreadOver(int64_t bursts) {
    burst_ = std::min(CeilDiv(lines_, std::max<int64_t>(bursts, 1)), kLongestBurst);
  }

  // It runs inside a register tile, where a call would spill every sum.
  [[gnu::always_inline]] void Burst() {
    for (int64_t left = burst_; left > 0 && !empty();) {
      Area& area = areas_[next_];
      int64_t done = done_;
      for (; left > 0 && done < area.bytes; --left, --lines_, done += kLineBytes)
        area.written ? FetchToWrite(area.first + done) : FetchIntoL2(area.first + done);
      done_ = done < area.bytes ? done : 0;
      if (done_ != 0) return;
      area.first += area.stride;
      if (--area.rows == 0) ++next_;
    }
  }

 private:
  struct Area {
    const std::byte* first;
    int64_t bytes;
    int64_t rows;
    int64_t stride;
    bool written;
  };

  static constexpr int64_t kLineBytes = 64;
  // More would take the buffers that the tile's own loads need: a Zen 3 core has 24.
  static constexpr int64_t kLongestBurst = 8;

  std::array<Area, 32> areas_;
  int64_t count_ = 0;
  int64_t next_ = 0;
  int64_t done_ = 0;  // The bytes fetched of the next area's first row.
  int64_t lines_ = 0;
  int64_t burst_ = 0;
};

}  // namespace oarlock
