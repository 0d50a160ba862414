// What elementwise primitives share: broadcasting, their kernels, and undoing the broadcast in the
// gradient. `Scalar` is the operator's meaning on one element, and makes its reference kernel.
#pragma once

#include <string>
#include <type_traits>
#include <utility>

#include "framework/registry.h"
#include "operators/batching.h"
#include "operators/checks.h"
#include "operators/cpu/fused/tile_kernel.h"
#include "operators/fusion/elementwise_ops.h"
#include "operators/ops.h"
#include "operators/reference.h"

namespace oarlock {

inline Shape BroadcastAll(Inputs inputs) {
  Shape shape;
  for (const Value input : inputs) shape = Broadcast(shape, input.shape());
  return shape;
}

inline Define Elementwise(ElementwiseOp op, int arity, ShapeRule rule) {
  const std::string name(Name(op));
  const auto batch = [name](Inputs in, const Attrs& attrs, const std::vector<bool>& has_steps,
                            const Shape& output) {
    Values inputs(in.begin(), in.end());
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (has_steps[i]) inputs[i] = WithStepRank(inputs[i], output.rank());
    }
    return Call(name, inputs, attrs);
  };
  return Primitive(name, std::move(rule))
      .Batch(kAnyInput, batch)
      .Arity(arity)
      .Traits(kElementwise)
      .Computes(op)
      .Kernel(Device::kCpu, cpu::MakeTileKernel);
}

template <Accepts kAccepts, class Scalar>
Define Unary(ElementwiseOp op, Scalar scalar) {
  const auto rule = [](Inputs in, const Attrs&) {
    return ValueInfo{{CommonType(in, kAccepts), in[0].shape()}};
  };
  return Elementwise(op, 1, rule)
      .Reference([scalar](Arrays in, const DenseArray& out, const Attrs&) {
        VisitDType(out.dtype, [&]<class T>(T) {
          if constexpr (IsAccepted(DTypeOf<T>(), kAccepts)) {
            AsVector<T>(out) =
                AsVector<T>(in[0]).unaryExpr([&](T x) { return static_cast<T>(scalar(x)); });
          }
        });
      });
}

// With kCompares, the result is bool.
template <Accepts kAccepts, bool kCompares = false, class Scalar>
Define Binary(ElementwiseOp op, Scalar scalar) {
  const auto rule = [](Inputs in, const Attrs&) {
    const DType dtype = CommonType(in, kAccepts);
    return ValueInfo{{kCompares ? DType::kBool : dtype, BroadcastAll(in)}};
  };
  return Elementwise(op, 2, rule)
      .Reference([scalar](Arrays in, const DenseArray& out, const Attrs&) {
        VisitDType(in[0].dtype, [&]<class T>(T) {
          if constexpr (IsAccepted(DTypeOf<T>(), kAccepts)) {
            using Result = std::conditional_t<kCompares, bool, T>;
            AsVector<Result>(out) = AsVector<T>(in[0]).binaryExpr(
                AsVector<T>(in[1]), [&](T a, T b) { return static_cast<Result>(scalar(a, b)); });
          }
        });
      });
}

// Wraps a rule that returns an input's gradient in the shape of the output, and sums that gradient
// over the axes along which the input was broadcast.
template <class Rule>
auto Unbroadcast(Rule rule) {
  return [rule](const Forward& op, Value dy, int input) -> Value {
    return SumLike(rule(op, dy, input), op.input(input));
  };
}

}  // namespace oarlock
