// Running sums and products. Both are the recurrence y[i] = factors[i] y[i - 1] + terms[i], whose
// gradient is the same recurrence run backward. That needs no division, so zeros are no special
// case.
#include "framework/registry.h"
#include "operators/batching.h"
#include "operators/checks.h"
#include "operators/ops.h"
#include "operators/tensor/rearrange.h"

namespace oarlock {
namespace {

// (terms) or (terms, factors), along `axis`. The first y is the first term.
ValueInfo ScanType(Inputs in, const Attrs& attrs) {
  attrs.Axis("axis", in[0].rank());
  Require(Compatible(in[0].shape(), in.back().shape()), "the shapes differ");
  return {{CommonType(in, Accepts::kNumbers), in[0].shape()}};
}

template <class T>
void Recur(const T* terms, const T* factors, T* y, int64_t size, int64_t stride) {
  std::copy_n(terms, stride, y);
  for (int64_t i = stride; i < size; ++i) {
    y[i] = static_cast<T>((factors != nullptr ? factors[i] * y[i - stride] : y[i - stride]) +
                          terms[i]);
  }
}

void ScanReference(std::span<const DenseArray> in, const DenseArray& out, const Attrs& attrs) {
  const int rank = out.shape->rank();
  const int axis = attrs.Axis("axis", rank);
  const int64_t block = out.shape->Count(axis, rank);
  const int64_t stride = out.shape->Count(axis + 1, rank);
  VisitDType(out.dtype, [&]<class T>(T) {
    if constexpr (IsAccepted(DTypeOf<T>(), Accepts::kNumbers)) {
      for (int64_t start = 0; start < out.size; start += block) {
        const T* factors = in.size() == 2 ? in[1].data<T>() + start : nullptr;
        Recur(in[0].data<T>() + start, factors, out.data<T>() + start, block, stride);
      }
    }
  });
}

// Each element moves one position on, and a zero comes first.
Value Delayed(Value x, int axis) {
  return Slice(Concat({Full(x, SizesWith(x, axis, 1), 0), x}, axis), axis, 0, -1);
}

Values ScanGradient(const Forward& op, Inputs dy) {
  const int axis = op.attrs().Axis("axis", op.output().rank());
  const bool has_factors = op.inputs().size() == 2;
  Values backward = {ReversedAlong(dy[0], axis)};
  if (has_factors) backward.push_back(Delayed(ReversedAlong(op.input(1), axis), axis));
  Values gradients = {ReversedAlong(Call("scan", backward, op.attrs()), axis)};
  if (has_factors && op.Wants(1)) gradients.push_back(gradients[0] * Delayed(op.output(), axis));
  return gradients;
}

Value ScanAllSteps(Inputs in, const Attrs& attrs, const std::vector<bool>& has_steps,
                   const Shape& output) {
  return AlongNextAxis("scan")(WithSteps(in, has_steps, output[0]), attrs, has_steps, output);
}

const Registered kScan = Primitive("scan", ScanType)
                             .Arity(1, 2)
                             .Attr("axis", 0)
                             .Reference(ScanReference)
                             .Batch(kAnyInput, ScanAllSteps)
                             .Gradients(ScanGradient);

// As with `sum`, integers and bools are added as int64.
Value RunningSum(Value x, const Attrs& attrs) {
  return Call("scan", {IsFloat(x.dtype()) ? x : Cast(x, DType::kInt64)}, attrs);
}

Value RunningProduct(Value x, const Attrs& attrs) {
  const Value is_first = Equal(PositionsAlong(x, attrs.Axis("axis", x.rank())), 0);
  return Call("scan", {Where(is_first, x, 0), x}, attrs);
}

const Registered kCumSum = Composite("cumsum", RunningSum).Attr("axis", 0);
const Registered kCumProd = Composite("cumprod", RunningProduct).Attr("axis", 0);

}  // namespace
}  // namespace oarlock
