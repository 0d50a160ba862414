// The few operators that passes must know by identity: `node.def == ops::kConcat`. For everything
// else they ask for traits.
#pragma once

#include <atomic>
#include <string_view>

#include "framework/registry.h"

namespace oarlock {

// Finds its operator when it is first used, since operators register while the library loads.
class OpHandle {
 public:
  constexpr explicit OpHandle(std::string_view name) : name_(name) {}

  const OpDef& operator*() const {
    const OpDef* def = def_.load(std::memory_order_acquire);
    if (def == nullptr) def_.store(def = &FindOp(name_), std::memory_order_release);
    return *def;
  }
  friend bool operator==(const OpDef* def, const OpHandle& handle) { return def == &*handle; }

 private:
  std::string_view name_;
  mutable std::atomic<const OpDef*> def_ = nullptr;
};

inline Value Call(const OpHandle& op, const Values& inputs, Attrs attrs = {}) {
  return inputs.front().builder().Emit(*op, inputs, std::move(attrs)).front();
}

namespace ops {

inline constinit OpHandle kAssign("assign");
inline constinit OpHandle kConstant("constant");
inline constinit OpHandle kCopy("copy");
inline constinit OpHandle kIota("iota");
inline constinit OpHandle kShape("shape");
inline constinit OpHandle kReshape("reshape");
inline constinit OpHandle kTranspose("transpose");
inline constinit OpHandle kBroadcastTo("broadcast_to");
inline constinit OpHandle kSlice("slice");
inline constinit OpHandle kUnslice("unslice");
inline constinit OpHandle kConcat("concat");
inline constinit OpHandle kChannelsFirst("channels_first");
inline constinit OpHandle kChannelsLast("channels_last");
inline constinit OpHandle kGather("gather");
inline constinit OpHandle kCheckIndex("check_index");
inline constinit OpHandle kScatter("scatter");
inline constinit OpHandle kScatterAdd("scatter_add");
inline constinit OpHandle kMatMul("matmul");
inline constinit OpHandle kEinsum("einsum");
inline constinit OpHandle kProduct("product");
inline constinit OpHandle kAttention("attention");
inline constinit OpHandle kPickMaxima("pick_maxima");
inline constinit OpHandle kSpreadMaxima("spread_maxima");
inline constinit OpHandle kReduceSum("reduce_sum");
inline constinit OpHandle kLess("less");
inline constinit OpHandle kAdd("add");
inline constinit OpHandle kSubtract("subtract");
inline constinit OpHandle kMultiply("multiply");
inline constinit OpHandle kDivide("divide");
inline constinit OpHandle kMaximum("maximum");
inline constinit OpHandle kNegate("negate");
inline constinit OpHandle kWhere("where");
inline constinit OpHandle kCast("cast");
inline constinit OpHandle kAccumulate("accumulate");
inline constinit OpHandle kRandomKey("random_key");
inline constinit OpHandle kCond("cond");
inline constinit OpHandle kWhile("while");
inline constinit OpHandle kWhileGrad("while_grad");

}  // namespace ops

// Whether the op calls closed blocks: it is a `cond`, a `while` or the gradient of a `while`.
inline bool CallsBlocks(const OpDef* def) {
  return def == ops::kCond || def == ops::kWhile || def == ops::kWhileGrad;
}

// Whether the op is a StaticRNN's loop, a `while` or the gradient of either, and so has Op::states.
inline bool IsAnyLoop(const OpDef* def) {
  return def->Is(kLoop) || def == ops::kWhile || def == ops::kWhileGrad;
}

}  // namespace oarlock
