// Chooses what to keep and what to recompute. Every policy is a way to price the two.
#pragma once

#include <vector>

#include "executor/compiler/recompute/tape.h"
#include "executor/strategy.h"

namespace oarlock {

// At this price, freeing a value is worth about 80 passes over it. So "echo" recomputes any chain
// that frees bytes, but does not sum a whole tensor again to free its mean.
inline constexpr double kEchoPrice = 0.5;

// A special price: recompute only what is forced.
inline constexpr double kNoPrice = 0;

struct Pricing {
  Recompute policy = Recompute::kOff;
  // For "echo" and "auto": the bytes that a nanosecond of recomputation has to free.
  double price = kEchoPrice;

  bool IsCostBased() const {
    return (policy == Recompute::kEcho || policy == Recompute::kAuto) && price != kNoPrice;
  }
};

// Returns the decisions that minimize the bytes kept plus the price of the time spent. Entries that
// are `pinned` are kept, unless the user forces their recomputation.
Decisions ChooseDecisions(const Tape& tape, const Pricing& pricing,
                          const std::vector<bool>& pinned);
// The same, with pins that keep chains of recomputation short.
Decisions ChooseDecisions(const Tape& tape, const Pricing& pricing);

}  // namespace oarlock
