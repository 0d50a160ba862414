#include "executor/compiler/lowering/dynamic_slices.h"

#include <algorithm>
#include <map>
#include <optional>

#include "executor/compiler/simplify/rules.h"
#include "framework/program/handles.h"
#include "operators/ops.h"
#include "operators/tensor/index.h"
#include "operators/tensor/rearrange.h"
#include "operators/tensor/slice.h"

namespace oarlock {
namespace {

// One element of a vector of bounds, as the scalar that it was made from if there is one.
Value BoundAt(GraphBuilder& builder, Value bounds, int64_t index) {
  if (const Node* concat = MadeBy(bounds, ops::kConcat)) {
    for (GraphValue* part : concat->inputs) {
      if (index < part->size()) return BoundAt(builder, builder.Wrap(part), index);
      index -= part->size();
    }
  }
  return Reshape(bounds.shape().Count() == 1 ? bounds : Slice(bounds, 0, index, index + 1), {});
}

// A sum of integer scalars, each with its factor. The constant term has the key null.
class LinearForm {
 public:
  void Add(GraphValue* value, int64_t factor) {
    value = Resolve(value);
    if (value->is_constant()) {
      terms_[nullptr] += factor * value->known.At<int64_t>(0);
    } else if (value->producer == nullptr || --budget_ < 0 || !Expand(*value->producer, factor)) {
      terms_[value] += factor;
    }
  }

  std::optional<int64_t> AsConstant() {
    const auto cancels = [](const auto& term) { return term.first == nullptr || term.second == 0; };
    return std::ranges::all_of(terms_, cancels) ? std::optional(terms_[nullptr]) : std::nullopt;
  }

 private:
  bool Expand(const Node& node, int64_t factor) {
    const auto& in = node.inputs;
    if (!node.is_primitive() || in[0]->size() != 1 || !IsInteger(in[0]->dtype)) return false;
    const auto is = [&](int i, int64_t number) {
      return in[i]->is_constant() && in[i]->known.At<int64_t>(0) == number;
    };
    if (node.def == ops::kAdd || node.def == ops::kSubtract) {
      Add(in[0], factor);
      Add(in[1], node.def == ops::kAdd ? factor : -factor);
    } else if (node.def == ops::kMultiply && (in[0]->is_constant() || in[1]->is_constant())) {
      const int number = in[0]->is_constant() ? 0 : 1;
      Add(in[1 - number], factor * in[number]->known.At<int64_t>(0));
    } else if (node.def->view || node.def == ops::kCast ||
               (node.def == ops::kMaximum && is(1, -kEnd))) {
      Add(in[0], factor);
    } else {
      return false;
    }
    return true;
  }

  std::map<const GraphValue*, int64_t> terms_;
  int budget_ = 64;
};

// As in ResolveSlice.
Value ResolveBound(Value bound, int64_t size, int64_t step) {
  const int64_t lowest = step > 0 ? 0 : -1;
  return Clip(Where(bound < 0, bound + size, bound), lowest, size + lowest);
}

Value SlicePositions(Value first, const Size& count, int64_t step) {
  return Iota(first, count) * step + first;
}

}  // namespace

Value LowerDynamicSlice(GraphBuilder& builder, Inputs in, const Attrs& attrs, bool in_step) {
  const Value x = in[0];
  const Value start = BoundAt(builder, in[1], 0);
  const Value stop = BoundAt(builder, in[1], 1);
  const int axis = attrs.Axis("axis", x.rank());
  const int64_t step = attrs.Int("step");
  if (start.info().IsConstant() || x.shape().Count() == 0) return {};

  Value first = ResolveBound(start, x.shape()[axis], step);
  const Value length =
      Maximum(-FloorDivide(first - ResolveBound(stop, x.shape()[axis], step), step), 0);
  Size count(length);
  if (in_step) {
    LinearForm distance;
    distance.Add(GraphBuilder::Unwrap(stop), step > 0 ? 1 : -1);
    distance.Add(GraphBuilder::Unwrap(start), step > 0 ? -1 : 1);
    const int64_t apart = distance.AsConstant().value_or(0);
    if (apart <= 0) return {};
    count = std::min(std::abs((apart - 1) / step) + 1, x.shape()[axis] + 1);
    first = CheckedIndices(first, Equal(length, count.number()),
                           "in a step block, a slice must lie within its axis");
  }
  const Value positions = SlicePositions(first, count, step);
  // Writing to a slice takes its positions from an iota, which need not be computed.
  const bool is_iota = x.dtype() == DType::kInt64 && MadeBy(x, ops::kIota) != nullptr;
  return is_iota ? positions : Take(x, axis, positions);
}

Value LowerDynamicUnslice(GraphBuilder& builder, Inputs in, const Attrs& attrs) {
  const Value part = in[0];
  const Value start = BoundAt(builder, in[1], 0);
  const Size size(BoundAt(builder, in[1], 2));
  if (!size.is_known()) return {};
  const int axis = attrs.Axis("axis", part.rank());
  const int64_t step = attrs.Int("step");
  const int64_t count = part.shape()[axis];
  const Value zeros = Full(part, SizesWith(part, axis, size), 0);
  if (part.shape().Count() == 0) return zeros;
  if (step == 1 && start.info().IsConstant()) {
    const int64_t first = ResolveSlice(size.number(), Size(start).number(), kEnd, 1).first;
    return Call(ops::kUnslice, {part, Vector(builder, {first, first + count, size})}, attrs);
  }
  return AddAlong(zeros, axis,
                  SlicePositions(ResolveBound(start, size.number(), step), count, step), part);
}

}  // namespace oarlock
