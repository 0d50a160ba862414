// Numbers the distinct indices of a scatter in order of their first use, in time that does not
// depend on the table's size.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <span>

namespace oarlock::cpu {

class IndexNumbers {
 public:
  // The memory for `count` indices below `limit`. It is at most 5 * count + 1.
  static int64_t Words(int64_t count, int64_t limit) { return SlotsFor(count, limit) + count; }

  IndexNumbers(int64_t count, int64_t limit, int64_t* memory)
      : slot_count_(SlotsFor(count, limit)),
        is_direct_(slot_count_ == limit),
        slots_(memory),
        distinct_(memory + slot_count_) {
    std::fill_n(slots_, slot_count_, kNone);
  }

  // Calls `start(number)` if the index is new.
  template <class Start>
  int64_t NumberOf(int64_t index, const Start& start) {
    int64_t& number = slots_[SlotOf(index)];
    if (number == kNone) {
      distinct_[size_] = index;
      number = size_++;
      start(number);
    }
    return number;
  }

  // The index that has each number.
  std::span<const int64_t> distinct() const { return {distinct_, static_cast<size_t>(size_)}; }

  static constexpr uint64_t kGoldenRatio = 0x9E3779B97F4A7C15;

 private:
  static constexpr int64_t kNone = -1;

  // A small table has a slot for each row. A large one has a hash table that is at most half full.
  static int64_t SlotsFor(int64_t count, int64_t limit) {
    return std::min(limit, static_cast<int64_t>(std::bit_ceil<uint64_t>(2 * count)));
  }

  int64_t SlotOf(int64_t index) const {
    if (is_direct_) return index;
    auto slot = static_cast<int64_t>(index * kGoldenRatio >>
                                     (64 - std::countr_zero<uint64_t>(slot_count_)));
    while (slots_[slot] != kNone && distinct_[slots_[slot]] != index)
      slot = (slot + 1) & (slot_count_ - 1);
    return slot;
  }

  int64_t slot_count_;
  bool is_direct_;
  int64_t* slots_;
  int64_t* distinct_;
  int64_t size_ = 0;
};

}  // namespace oarlock::cpu
