// Matrix products.
#include "operators/math/matmul.h"

#include <bit>
#include <limits>
#include <numeric>
#include <utility>

#include "framework/program.h"
#include "operators/batching.h"
#include "operators/checks.h"
#include "operators/cpu/product/product_kernel.h"
#include "operators/ops.h"
#include "operators/reference.h"

namespace oarlock {

Value Flip(Value x) {
  Ints permutation(x.rank());
  std::iota(permutation.begin(), permutation.end(), 0);
  std::swap(permutation[x.rank() - 2], permutation[x.rank() - 1]);
  return Transpose(x, permutation);
}

namespace {

Value HasNonzero(Value x, int64_t axis) { return NotEqual(Sum(Abs(x), {axis}, kKeepDims), 0); }

}  // namespace

Value MaskedProduct(Value a, Value b, int gradient) {
  Require(a.rank() >= 2 && b.rank() >= 2, "it takes matrices");
  // In a weight's gradient `a` is a transposed view. It is transposed back for masking, so that its
  // rows are masked in memory order.
  return gradient == 0 ? Call("product", {a, Where(Flip(HasNonzero(a, -2)), b, 0)})
                       : Call("product", {Flip(Where(HasNonzero(b, -1), Flip(a), 0)), b});
}

Value WithBatchOf(Value x, Value other) {
  const Shape batch = x.shape().Sub(0, x.rank() - 2);
  if (batch.IsKnown() && batch == other.shape().Sub(0, other.rank() - 2)) return x;
  Sizes shape = SizesOf(other, 0, other.rank() - 2);
  shape.insert(shape.end(), {1, 1});
  return Call("broadcast_with", {x, Vector(x.builder(), shape)});
}

namespace {

// An integer matrix product. The integers are split into digits so short that float64 sums their
// products exactly, which lets them use the tuned kernel too. Recombining the digits wraps around
// on overflow.
Value IntegerProduct(Value a, Value b) {
  constexpr int kExactBits = std::numeric_limits<double>::digits;
  // A plan knows the inner size. An exported einsum may not, and is then exact up to this size.
  constexpr int64_t kLongestUnknown = std::numeric_limits<int32_t>::max();
  const int64_t inner = a.shape().back();
  const auto length = static_cast<uint64_t>(inner == kUnknownSize ? kLongestUnknown : inner);
  const int bits = std::max((kExactBits - static_cast<int>(std::bit_width(length))) / 2, 1);
  const int64_t base = int64_t{1} << bits;
  const int64_t count = CeilDiv(8 * ItemSize(a.dtype()), bits);
  const auto digits_of = [&](Value x) {
    Values digits;
    for (x = Cast(x, DType::kInt64); std::ssize(digits) < count;) {
      const Value rest = FloorDivide(x, base);
      digits.push_back(Cast(x - rest * base, DType::kFloat64));
      x = rest;
    }
    return digits;
  };
  const Values left = digits_of(a);
  const Values right = digits_of(b);
  Value sum;
  for (int64_t place = count - 1; place >= 0; --place) {
    if (sum) sum = sum * base;
    for (int64_t i = 0; i <= place; ++i) {
      const Value term = Cast(Call("product", {left[i], right[place - i]}), DType::kInt64);
      sum = sum ? sum + term : term;
    }
  }
  return Cast(sum, a.dtype());
}

}  // namespace

Value BatchProduct(Value a, Value b) {
  const Values both = {a, b};
  return IsFloat(CommonType(both, Accepts::kNumbers)) ? Call("product", both)
                                                      : IntegerProduct(a, b);
}

namespace {

// [..., M, K] times [..., K, N], with the same leading axes.
ValueInfo ProductType(Inputs in, const Attrs&) {
  const Shape& a = in[0].shape();
  const Shape& b = in[1].shape();
  const int rank = a.rank();
  Require(rank >= 2 && b.rank() == rank && Compatible(a.Sub(0, rank - 2), b.Sub(0, rank - 2)),
          "the batch sizes differ");
  Require(Compatible(a[rank - 1], b[rank - 2]), "the inner sizes differ");
  Shape shape = a;
  shape.back() = b.back();
  return {{CommonType(in, Accepts::kFloats), shape}};
}

void ProductReference(Arrays in, const DenseArray& out, const Attrs&) {
  const int64_t m = (*out.shape)[out.shape->rank() - 2];
  const int64_t n = out.shape->back();
  const int64_t k = in[0].shape->back();
  VisitFloat(out.dtype, [&]<class T>(T) {
    for (int64_t i = 0; i < out.size / (m * n); ++i) {
      // The lazy product is one plain sum per element: no blocking by cache size, and no
      // allocation.
      AsTable<T>(out, m, n, i).matrix() =
          AsTable<T>(in[0], m, k, i).matrix().lazyProduct(AsTable<T>(in[1], k, n, i).matrix());
    }
  });
}

Value ProductGradient(const Forward& op, Value dy, int input) {
  return input == 0 ? Call("product", {dy, Flip(op.input(1))})
                    : Call("product", {Flip(op.input(0)), dy});
}

// The batch rule. If the right matrix is the same in every step, the steps are just more rows of
// the left one.
Value ProductOfAllSteps(Inputs in, const Attrs&, const std::vector<bool>& has_steps,
                        const Shape& output) {
  if (!has_steps[1] && in[1].rank() == 2) return MatMul(in[0], in[1]);
  return Call("product", WithSteps(in, has_steps, output[0]));
}

const Registered kMatrixProduct = Primitive("product", ProductType)
                                      .Arity(2)
                                      .Traits(kCostly | kFlushes | kBounded)
                                      .Reference(ProductReference)
                                      .Kernel(Device::kCpu, cpu::MakeProductKernel)
                                      .Batch(kAnyInput, ProductOfAllSteps)
                                      .Gradient(ProductGradient)
                                      .KeepZeros([](Op& op, int gradient) {
                                        op.def = &FindOp("masked_product");
                                        op.attrs = {{"gradient", gradient}};
                                      });

// The attribute "gradient" is the side that is a gradient, or this, as in a second derivative.
constexpr int kBothSides = 2;

Value ProductThatKeepsZeros(Value a, Value b, const Attrs& attrs) {
  const int64_t gradient = attrs.Int("gradient");
  if (gradient != kBothSides) return MaskedProduct(a, b, gradient == 0 ? 0 : 1);
  Require(a.rank() >= 2 && b.rank() >= 2, "it takes matrices");
  return MaskedProduct(Where(Flip(HasNonzero(b, -1)), a, 0), b, 0);
}

Value MaskedProductGradient(const Forward& op, Value dy, int input) {
  if (op.attrs().Int("gradient") == input) return ProductGradient(op, dy, input);
  const Values factors = input == 0 ? Values{dy, Flip(op.input(1))} : Values{Flip(op.input(0)), dy};
  return Call("masked_product", factors, {{"gradient", kBothSides}});
}

const Registered kMaskedProduct = Composite("masked_product", ProductThatKeepsZeros)
                                      .Attr("gradient", 1)
                                      .Traits(kCostly)
                                      .Masks()
                                      .Gradient(MaskedProductGradient);

// NumPy's matmul: a vector is a matrix of one row on the left, and of one column on the right.
Value MatrixMultiply(Value a, Value b, const Attrs& attrs) {
  Require(a.rank() > 0 && b.rank() > 0, "it cannot take a 0-d value");
  if (a.rank() > 1 && attrs.Bool("transpose_x")) a = Flip(a);
  if (b.rank() > 1 && attrs.Bool("transpose_y")) b = Flip(b);
  if (b.rank() == 1) return Squeeze(MatMul(a, Unsqueeze(b, {1})), {-1});
  if (a.rank() == 1) return Squeeze(MatMul(Unsqueeze(a, {0}), b), {-2});
  if (b.rank() > 2) return BatchProduct(WithBatchOf(a, b), WithBatchOf(b, a));
  if (a.rank() == 2) return BatchProduct(a, b);

  // One tall product instead of a batch, so that the gradient of `b` is one product too.
  Sizes shape = SizesOf(a, 0, a.rank() - 1);
  const Value tall = BatchProduct(Reshape(a, {Product(shape), SizeOf(a, a.rank() - 1)}), b);
  shape.push_back(SizeOf(b, 1));
  return Reshape(tall, shape);
}

const Registered kMatMul = Composite("matmul", MatrixMultiply)
                               .Attr("transpose_x", false)
                               .Attr("transpose_y", false)
                               .Traits(kCostly | kBounded);

}  // namespace
}  // namespace oarlock
