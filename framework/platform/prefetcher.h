// Software prefetching. Elementwise work waits for memory and leaves the arithmetic units idle,
// while a matrix product does the opposite. So a product prefetches, a few cache lines at a time,
// the memory that the work after it will touch. A prefetch is only a hint: it changes no result,
// and any address is safe.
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

  // Queues an area of `rows` rows of `bytes` each, which start `stride` bytes apart. Areas are
  // fetched in the order given. Once the queue is full, further areas are ignored.
  void Add(const std::byte* first, int64_t bytes, int64_t rows = 1, int64_t stride = 0,
           bool written = false) {
    if (count_ == std::ssize(areas_) || rows <= 0) return;
    areas_[count_++] = {first, bytes, rows, stride, written};
    lines_ += rows * CeilDiv(bytes, kLineBytes);
  }

  // Sets the length of a burst so that `bursts` calls of Burst fetch all that is left, or as much
  // of it as kLongestBurst allows.
  void SpreadOver(int64_t bursts) {
    burst_ = std::min(CeilDiv(lines_, std::max<int64_t>(bursts, 1)), kLongestBurst);
  }

  // Fetches the next few lines. It must be inlined, since it runs inside a register tile, where a
  // call would spill every accumulator.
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
  // A longer burst would occupy the cache-miss buffers that the tile's own loads need. A Zen 3 core
  // has 24.
  static constexpr int64_t kLongestBurst = 8;

  std::array<Area, 32> areas_;
  int64_t count_ = 0;
  int64_t next_ = 0;
  int64_t done_ = 0;  // The bytes fetched of the next area's first row.
  int64_t lines_ = 0;
  int64_t burst_ = 0;
};

}  // namespace oarlock
