// Sums that take their terms one at a time, and yet add in the order of the tree of
// grouped_kernel.cc. A full partial sum is carried into a parent, as a counter carries its digits.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <utility>

#include "framework/program/frozen_costs.h"

namespace oarlock::cpu {

template <class T>
struct Tally {
  T sum;
  // The parent's number times the fan-in, plus the number of terms in `sum`. No parent is number 0.
  uint32_t state;
};

inline constexpr int64_t kMostTalliedTerms = std::numeric_limits<int32_t>::max();

// Works on tallies, and holds their parents, which it makes as they are needed.
template <class T>
class Tallier {
 public:
  static int64_t Bytes(int64_t terms) {
    return (terms / (kFanIn - 1) + 1) * int64_t{sizeof(Tally<T>)};
  }

  // With `flushes`, arithmetic flushes subnormals.
  Tallier(std::byte* memory, bool flushes)
      : parents_(reinterpret_cast<Tally<T>*>(memory)), flushes_(flushes) {}

  // Copying what is already cleared lets memcpy do the work.
  static void Clear(Tally<T>* tallies, int64_t size) {
    constexpr int64_t kFirst = 16;
    constexpr int64_t kLongestCopy = 1024;
    std::fill_n(tallies, std::min(size, kFirst), Tally<T>{kNothing, 0});
    for (int64_t done = kFirst; done < size; done += std::min(done, kLongestCopy))
      std::copy_n(tallies, std::min({done, kLongestCopy, size - done}), tallies + done);
  }

  void Add(Tally<T>& tally, T x) {
    tally.sum += x;
    if (++tally.state % kFanIn == 0) [[unlikely]]
      Carry(tally);
  }

  // Sets to[i] to from[i * stride] plus the total of tally i.
  void Settle(const Tally<T>* tallies, int64_t size, const T* from, int64_t stride, T* to) const {
    constexpr int64_t kChunk = 8;
    int64_t i = 0;
    // Most tallies have no parent, and adding an empty one changes nothing unless it flushes. So
    // whole chunks need no branch.
    for (; !flushes_ && i + kChunk <= size; i += kChunk) {
      uint32_t states = 0;
#pragma GCC unroll 8
      for (int64_t j = i; j < i + kChunk; ++j) states |= tallies[j].state;
      if (states >= kFanIn) [[unlikely]] {
        for (int64_t j = i; j < i + kChunk; ++j) to[j] = from[j * stride] + Total(tallies[j]);
        continue;
      }
#pragma GCC unroll 8
      for (int64_t j = i; j < i + kChunk; ++j) to[j] = from[j * stride] + tallies[j].sum;
    }
    for (; i < size; ++i)
      to[i] = tallies[i].state == 0 ? from[i * stride] : from[i * stride] + Total(tallies[i]);
  }

 private:
  static constexpr uint32_t kFanIn = frozen::kScatterFanIn;
  static constexpr T kNothing = static_cast<T>(-0.0);

  [[gnu::noinline]] void Carry(Tally<T>& tally) {
    tally.state -= kFanIn;
    if (tally.state == 0) {
      parents_[++last_] = {kNothing, 0};
      tally.state = last_ * kFanIn;
    }
    Add(parents_[tally.state / kFanIn], std::exchange(tally.sum, kNothing));
  }

  T Total(Tally<T> tally) const {
    while (tally.state >= kFanIn) {
      const Tally<T>& parent = parents_[tally.state / kFanIn];
      tally = {parent.sum + tally.sum, parent.state};
    }
    return tally.sum;
  }

  Tally<T>* parents_;
  bool flushes_;
  uint32_t last_ = 0;
};

}  // namespace oarlock::cpu
