// Running sums and products. Both are the recurrence y[i] = factors[i] y[i - 1] + terms[i], whose
// gradient is the same recurrence run backward. That needs no division, so zeros are no special
// case.
#include <array>
#include <cmath>
#include <type_traits>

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

// An accumulator with more precision than T, so that a long running sum is as accurate as `sum`.
template <class T>
class Running {
 public:
  Running() = default;
  explicit Running(T first) : value_(first) {}

  T Step(T factor, T term) {
    value_ = static_cast<Wide>(factor * value_ + term);
    return static_cast<T>(value_);
  }

  T Add(T term) {
    const Wide before = value_;
    value_ = static_cast<Wide>(before + term);
    if constexpr (std::is_same_v<T, double>) {
      // Knuth's TwoSum gives the exact rounding error of the addition. It is NaN once the sum is
      // infinite.
      const double added = value_ - before;
      error_ += (before - (value_ - added)) + (term - added);
      if (std::isfinite(value_)) return value_ + error_;
    }
    return static_cast<T>(value_);
  }

 private:
  using Wide = std::conditional_t<std::is_floating_point_v<T>, double, T>;
  Wide value_ = 0;
  double error_ = 0;
};

// Runs the recurrence. Neighbouring lines along the axis advance together, so that memory is read
// in order.
template <class T>
void Recur(const T* terms, const T* factors, T* y, int64_t size, int64_t stride) {
  constexpr int64_t kLines = 64;
  const auto run = [&](int64_t first, auto count, Running<T>* lines) {
    for (int64_t j = 0; j < count; ++j) lines[j] = Running<T>(y[first + j] = terms[first + j]);
    for (int64_t i = first + stride; i < size; i += stride) {
      for (int64_t j = 0; j < count; ++j) {
        y[i + j] = factors != nullptr ? lines[j].Step(factors[i + j], terms[i + j])
                                      : lines[j].Add(terms[i + j]);
      }
    }
  };
  if (Running<T> line; stride == 1) return run(0, std::integral_constant<int64_t, 1>(), &line);
  std::array<Running<T>, kLines> lines;
  for (int64_t first = 0; first < stride; first += kLines)
    run(first, std::min(kLines, stride - first), lines.data());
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

// Shifts `x` by one position along `axis`, with a zero in the first position.
Value ShiftedByOne(Value x, int axis) {
  return Slice(Concat({Full(x, SizesWith(x, axis, 1), 0), x}, axis), axis, 0, -1);
}

Values ScanGradient(const Forward& op, Inputs dy) {
  const int axis = op.attrs().Axis("axis", op.output().rank());
  const bool has_factors = op.inputs().size() == 2;
  Values backward = {ReversedAlong(dy[0], axis)};
  if (has_factors) {
    // Past the last result with a nonzero gradient, the factors may be NaN or infinite, as in
    // padding. Such factors are replaced with 0.
    const Value is_read = NotEqual(Call("scan", {Abs(StopGradient(backward[0]))}, op.attrs()), 0);
    const Value factors = ReversedAlong(op.input(1), axis);
    const Value finite = Where(Abs(factors) < INFINITY, factors, 0);
    backward.push_back(ShiftedByOne(Where(is_read, factors, finite), axis));
  }
  Values gradients = {ReversedAlong(Call("scan", backward, op.attrs()), axis)};
  if (has_factors && op.Wants(1))
    gradients.push_back(gradients[0] * ShiftedByOne(op.output(), axis));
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
