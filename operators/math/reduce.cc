// The primitives that reduce a run of axes, [begin, end), to size 1.
#include <algorithm>
#include <cmath>
#include <limits>

#include "framework/registry.h"
#include "operators/batching.h"
#include "operators/checks.h"
#include "operators/cpu/fused/tile_kernel.h"
#include "operators/cpu/order/line_kernels.h"
#include "operators/fusion/elementwise_ops.h"
#include "operators/ops.h"
#include "operators/reference.h"

namespace oarlock {
namespace {

ValueInfo ReducedType(Inputs in, const Attrs& attrs) {
  const int64_t begin = attrs.Int("begin");
  const int64_t end = attrs.Int("end");
  Require(0 <= begin && begin < end && end <= in[0].rank(), "the axes are out of range");
  Shape shape = in[0].shape();
  std::fill(shape.begin() + begin, shape.begin() + end, 1);
  return {{CommonType(in, Accepts::kNumbers), shape}};
}

// Sets each output element to `reduce(column)`, where `column` holds the input elements that reduce
// to it.
template <class Out, class T, class Reducer>
void ReduceColumns(const DenseArray& in, const DenseArray& out, int begin, int end,
                   const Reducer& reduce) {
  const int64_t inner = in.shape->Count(end, in.shape->rank());
  for (int64_t outer = 0; outer < out.size / inner; ++outer) {
    const auto table = AsTable<T>(in, in.shape->Count(begin, end), inner, outer);
    for (int64_t j = 0; j < inner; ++j) out.data<Out>()[outer * inner + j] = reduce(table.col(j));
  }
}

template <class Reducer>
Define Reduction(const char* name, ElementwiseOp combine, Reducer reduce) {
  return Primitive(name, ReducedType)
      .Attr("begin", 0)
      .Attr("end", 1)
      .Traits(kReduction)
      .Computes(combine)
      .Batch(0,
             [name](Inputs in, const Attrs& attrs, const auto&, const Shape&) {
               return Call(name, {in[0]},
                           {{"begin", attrs.Int("begin") + 1}, {"end", attrs.Int("end") + 1}});
             })
      .Kernel(Device::kCpu, cpu::MakeTileKernel)
      .Reference([reduce](Arrays in, const DenseArray& out, const Attrs& attrs) {
        VisitDType(out.dtype, [&]<class T>(T) {
          ReduceColumns<T, T>(
              in[0], out, static_cast<int>(attrs.Int("begin")), static_cast<int>(attrs.Int("end")),
              [&](const auto& column) { return static_cast<T>(reduce(column, T{})); });
        });
      });
}

// The first position of the greatest element, or with kLeast the least. NaN beats every number.
template <bool kLeast, class Column>
int64_t Best(const Column& column) {
  int64_t best = 0;
  for (int64_t i = 1; i < column.size() && !std::isnan(column[best]); ++i) {
    if (std::isnan(column[i]) || (kLeast ? column[i] < column[best] : column[i] > column[best]))
      best = i;
  }
  return best;
}

template <bool kLeast>
constexpr auto kExtreme = []<class T>(const auto& column, T) -> T {
  using Limits = std::numeric_limits<T>;
  if (column.size() > 0) return column[Best<kLeast>(column)];
  if constexpr (Limits::has_infinity) return kLeast ? Limits::infinity() : -Limits::infinity();
  return kLeast ? Limits::max() : Limits::lowest();
};

// As in Paddle, equal extremes share the gradient.
Value ExtremeGradient(const Forward& op, Value dy) {
  const Value chosen = Equal(op.input(), op.output());
  return Where(chosen, dy / Call("reduce_sum", {Cast(chosen, dy.dtype())}, op.attrs()), 0);
}

const Registered kReduceSum =
    Reduction("reduce_sum", ElementwiseOp::kAdd,
              []<class T>(const auto& column, T) {
                return column
                    .template cast<std::conditional_t<std::is_integral_v<T>, int64_t, double>>()
                    .sum();
              })
        .Traits(kLinear)
        .Gradient([](const Forward& op, Value dy) { return Call("expand_as", {dy, op.input()}); });

const Registered kReduceMax =
    Reduction("reduce_max", ElementwiseOp::kMaximum, kExtreme<false>).Gradient(ExtremeGradient);
const Registered kReduceMin =
    Reduction("reduce_min", ElementwiseOp::kMinimum, kExtreme<true>).Gradient(ExtremeGradient);

ValueInfo ArgMaxType(Inputs in, const Attrs& attrs) {
  Shape shape = in[0].shape();
  int64_t& size = shape[attrs.Axis("axis", in[0].rank())];
  Require(size != 0, "the axis is empty");
  size = 1;
  return {{DType::kInt64, shape}};
}

void ArgMaxReference(Arrays in, const DenseArray& out, const Attrs& attrs) {
  const int axis = attrs.Axis("axis", out.shape->rank());
  VisitDType(in[0].dtype, [&]<class T>(T) {
    ReduceColumns<int64_t, T>(in[0], out, axis, axis + 1,
                              [](const auto& column) { return Best<false>(column); });
  });
}

const Registered kArgMax = Primitive("argmax", ArgMaxType)
                               .Attr("axis", -1)
                               .Traits(kDenseInputs)
                               .Reference(ArgMaxReference)
                               .Kernel(Device::kCpu, cpu::MakeArgMaxKernel)
                               .Batch(0, AlongNextAxis("argmax"));

}  // namespace
}  // namespace oarlock
