// Running sums and products. Both are the recurrence y[i] = factors[i] y[i - 1] + terms[i], whose
// gradient is the same recurrence run backward. That needs no division, so zeros are no special
// case.
#include <cmath>
#include <type_traits>
#include <utility>

#include "framework/registry.h"
#include "operators/batching.h"
#include "operators/checks.h"
#include "operators/cpu/order/line_kernels.h"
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

template <class T>
void Recur(const T* terms, const T* factors, T* y, int64_t size, int64_t stride) {
  for (int64_t first = 0; first < stride; ++first) {
    Running<T> line(y[first] = terms[first]);
    for (int64_t i = first + stride; i < size; i += stride)
      y[i] = factors != nullptr ? line.Step(factors[i], terms[i]) : line.Add(terms[i]);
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

// Declares the tuned kernel and the batch rule of an op that runs along "axis". The second
// recurrence is for calls that have factors.
Define AlongLines(Define op, cpu::Recurrence plain, cpu::Recurrence with_factors) {
  const auto batch = [name = op.def().name](Inputs in, const Attrs& attrs,
                                            const std::vector<bool>& has_steps,
                                            const Shape& output) {
    return AlongNextAxis(name.c_str())(WithSteps(in, has_steps, output[0]), attrs, has_steps,
                                       output);
  };
  return op.Attr("axis", 0)
      .Traits(kDenseInputs)
      .Batch(kAnyInput, batch)
      .Kernel(Device::kCpu, [=](const PrimitiveCall& call) {
        return cpu::MakeRecurrenceKernel(call, call.inputs.size() == 2 ? with_factors : plain);
      });
}

Define AlongLines(Define op, cpu::Recurrence recurrence) {
  return AlongLines(std::move(op), recurrence, recurrence);
}

// Puts `fill` before the first position along `axis`.
Value WithFirst(Value x, int axis, int fill) {
  return Concat({Full(x, SizesWith(x, axis, 1), fill), x}, axis);
}

// Shifts `x` by one position along `axis`, with `fill` in the first position.
Value ShiftedByOne(Value x, int axis, int fill = 0) {
  return Slice(WithFirst(x, axis, fill), axis, 0, -1);
}

// The gradient of a scan's terms: y[i] = factors[i + 1] y[i + 1] + terms[i].
Value ReverseScan(Inputs in, const Attrs& attrs) {
  const int axis = attrs.Axis("axis", in[0].rank());
  Values backward = {ReversedAlong(in[0], axis)};
  if (in.size() == 2) {
    // Past the last term that is not zero, the factors may be NaN or infinite, as in padding. Such
    // factors are replaced with 0.
    const Value is_read = NotEqual(Call("scan", {Abs(StopGradient(backward[0]))}, attrs), 0);
    const Value factors = ReversedAlong(in[1], axis);
    const Value finite = Where(Abs(factors) < INFINITY, factors, 0);
    backward.push_back(ShiftedByOne(Where(is_read, factors, finite), axis));
  }
  return ReversedAlong(Call("scan", backward, attrs), axis);
}

ValueInfo FloatScanType(Inputs in, const Attrs& attrs) {
  Check(in[0].dtype(), Accepts::kFloats);
  return ScanType(in, attrs);
}

const Registered kReverseScan =
    AlongLines(Composite("reverse_scan", ReverseScan), cpu::Recurrence::kReverseSum,
               cpu::Recurrence::kReverseLinear)
        .Arity(1, 2)
        .Infer(FloatScanType);

Values ScanGradient(const Forward& op, Inputs dy) {
  if (op.inputs().size() == 1) return {Call("reverse_scan", {dy[0]}, op.attrs())};
  Values gradients = {Call("reverse_scan", {dy[0], op.input(1)}, op.attrs())};
  if (op.Wants(1)) {
    const int axis = op.attrs().Axis("axis", op.output().rank());
    gradients.push_back(gradients[0] * ShiftedByOne(op.output(), axis));
  }
  return gradients;
}

const Registered kScan =
    AlongLines(Primitive("scan", ScanType), cpu::Recurrence::kSum, cpu::Recurrence::kLinear)
        .Arity(1, 2)
        .Reference(ScanReference)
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

// For each element, the product of the others along "axis".
Value OtherProducts(Value x, const Attrs& attrs) {
  const int axis = attrs.Axis("axis", x.rank());
  const auto earlier = [&](Value of) {
    return Call("cumprod", {ShiftedByOne(of, axis, 1)}, attrs);
  };
  return earlier(x) * ReversedAlong(earlier(ReversedAlong(x, axis)), axis);
}

const Registered kOtherProducts =
    AlongLines(Composite("other_products", OtherProducts), cpu::Recurrence::kOtherProducts)
        .Infer(FloatScanType);

// The product along "axis", which is left with size 1.
ValueInfo AxisProductType(Inputs in, const Attrs& attrs) {
  ValueInfo type = ScanType(in, attrs);
  type.shape[attrs.Axis("axis", type.rank())] = 1;
  return type;
}

// A leading 1 gives the result for an empty axis.
Value AxisProduct(Value x, const Attrs& attrs) {
  const int axis = attrs.Axis("axis", x.rank());
  const Value running = Call("cumprod", {WithFirst(x, axis, 1)}, attrs);
  return Reshape(Slice(running, axis, -1, kEnd), SizesWith(x, axis, 1));
}

const Registered kAxisProduct =
    AlongLines(Composite("axis_product", AxisProduct), cpu::Recurrence::kProduct)
        .Infer(AxisProductType)
        .Gradient([](const Forward& op, Value dy) {
          return dy * Call("other_products", {op.input()}, op.attrs());
        });

}  // namespace
}  // namespace oarlock
