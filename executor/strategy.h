// How a program is to be run.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "framework/flags.h"

namespace oarlock {

// Which forward values backward computes again, instead of keeping them; see docs/memory.md.
enum class Recompute : uint8_t {
  kOff,
  kMirror,  // Recomputes all values but those of dropout and the costly ops.
  kEcho,    // Recomputes those of kMirror's values that free more bytes than they keep.
  kAuto,    // Recomputes what the budget demands, or without one what costs next to no time.
};

// "off", "mirror", "echo" or "auto".
std::string_view Name(Recompute policy);
Recompute RecomputeNamed(std::string_view name);
// The policy that FLAGS_memory_opt selects, or else FLAGS_backward_do_mirror.
Recompute DefaultRecompute();

struct BuildStrategy {
  // One instruction at a time, in program order, in step blocks too. A kernel may still use
  // threads.
  bool force_sequential_run = CurrentFlags().new_executor_sequential_run;
  // Enables fusion and the compiler's other optional passes.
  bool enable_fusion = true;
  Recompute recompute = DefaultRecompute();
  // The most bytes that a plan may take, as Explanation::peak_bytes counts them.
  std::optional<int64_t> memory_budget = {};
  // With fusion on, work that depends only on constants is done while planning, including the
  // packing of weights. Plans then hold the results, so this is for programs whose weights are
  // constants.
  bool precompute = false;

  Recompute policy() const { return memory_budget ? Recompute::kAuto : recompute; }

  bool operator==(const BuildStrategy&) const = default;
};

}  // namespace oarlock
