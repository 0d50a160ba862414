// Users and exporters write a layer norm, a GELU or attention out as arithmetic. This pass finds
// them again, since our own ops have faster kernels or gradients:
//
//   s = matmul(q, k) * 0.125           s = matmul(q, k) * 0.125
//   w = softmax(s)               =>    w = softmax(s)
//   y = matmul(w, v)                   y = attention(q, k, v)
//
// Only the last op is replaced. The others stay for whatever else reads them, so the fetch list
// cannot change a result. The patterns are in operators/recompose/.
//
// A user's program is never changed. The executor recomposes its own copy, and backward.cc
// differentiates our op in place of the last one, unless a gradient starts or stops inside the
// layer.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "framework/passes/def_use.h"
#include "framework/program.h"

namespace oarlock {

// A pattern's view of the ops before the one that it is given.
class Lookback {
 public:
  enum class Purpose : uint8_t { kImport, kRun, kGradient };
  using Predicate = std::function<bool(const Var&)>;

  // A pattern sees no op that reads or writes an overwritten variable, nor one whose output is
  // opaque. While this object lives, ops may be appended but not removed.
  Lookback(Program& program, Purpose purpose, Predicate is_overwritten, Predicate is_opaque);
  Lookback(const Lookback&) = delete;
  Lookback& operator=(const Lookback&) = delete;

  // A quick test that most ops fail.
  static bool MayEndLayer(const Op& op);
  // If `last` ends a layer, writes our op for it at the cursor and returns the output of the last
  // op written. It may leave unused ops behind.
  Value Recognize(const Op& last);

  Purpose purpose() const { return purpose_; }
  // Null if the op is hidden or in another block, or if it does not have the type.
  const Op* Producer(Value x);
  const Op* Producer(Value x, std::string_view type);
  // An input of the op, seen through any `assign` ops.
  Value Operand(const Op* op, int index = 0);
  std::optional<double> Number(Value x);

 private:
  bool TouchesOverwritten(const Op& op) const;

  Program& program_;
  Purpose purpose_;
  Predicate is_overwritten_;
  Predicate is_opaque_;
  DefUse def_use_;
  const Block* block_ = nullptr;
};

// No one spends more ops in a row on one part of a layer.
inline constexpr int kLongestPattern = 6;

// Adds a pattern when the library loads. It is given each op for which MayEndLayer holds, and
// returns no value unless it matches.
struct Pattern {
  explicit Pattern(Value (*match)(Lookback&, const Op& last));
};

// For a program that writes each variable once.
void RecomposeImported(Program& program);

// A copy of the program with only the ops that these fetches need, and with its layers recomposed.
std::unique_ptr<Program> PruneAndRecompose(const Program& program,
                                           const std::vector<std::string>& fetches);

}  // namespace oarlock
