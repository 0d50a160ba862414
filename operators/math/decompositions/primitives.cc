// QR, the symmetric eigenproblem and the SVD, on the matrices of the last two axes. Each packs its
// factors into one tensor, one below the other, which can be batched and recomputed like any other.
// A matrix that is not finite gives NaN throughout.
#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include "framework/program/scheduling_costs.h"
#include "framework/registry.h"
#include "operators/checks.h"
#include "operators/cpu/operands.h"
#include "operators/math/decompositions/algorithms.h"
#include "operators/math/matmul.h"
#include "operators/ops.h"
#include "operators/tensor/rearrange.h"

namespace oarlock {
namespace {

using decompositions::Problem;

struct Method {
  bool (*run)(const Problem&);
  bool symmetric;     // It reads only the lower triangle.
  bool gives_values;  // The last row scales with the matrix. Otherwise all rows from m on do.
};

// Runs a method on each matrix of a batch, in float64 whatever the type.
class Decomposer {
 public:
  Decomposer(Method method, const Shape& in, const Shape& out, DType dtype)
      : method_(method),
        dtype_(dtype),
        m_(in[in.rank() - 2]),
        n_(in.back()),
        k_(out.back()),
        result_size_(out.Count(out.rank() - 2, out.rank())),
        count_(in.Count(0, in.rank() - 2)) {}

  int64_t count() const { return count_; }
  int64_t memory_size() const { return result_size_ + decompositions::MemorySize(m_, n_, k_); }
  // Within a factor of three for all methods, from 3 x 3 to 200 x 200.
  double nanoseconds() const { return static_cast<double>(count_ * m_ * n_ * (k_ + 30)); }

  void Run(const std::byte* in, std::byte* out, int64_t index, double* memory) const {
    const Problem problem{m_, n_, k_, memory + result_size_, memory};
    VisitFloat(dtype_, [&]<class T>(T) {
      const T* a = reinterpret_cast<const T*>(in) + index * m_ * n_;
      for (int64_t i = 0; i < m_; ++i) {
        for (int64_t j = 0; j < n_; ++j)
          problem.memory[j * m_ + i] = method_.symmetric && j > i ? 0 : a[i * n_ + j];
      }
      if (!RunScaled(problem))
        std::fill_n(memory, result_size_, std::numeric_limits<double>::quiet_NaN());
      std::copy_n(memory, result_size_, reinterpret_cast<T*>(out) + index * result_size_);
    });
  }

 private:
  // The scale is a power of two, so it rounds nothing.
  bool RunScaled(const Problem& problem) const {
    constexpr int kLargestExponent = 1000;  // The scale and its inverse must both be normal.
    const std::span<double> a(problem.memory, m_ * n_);
    double largest = 0;
    for (const double x : a) {
      if (!std::isfinite(x)) return false;
      largest = std::max(largest, std::abs(x));
    }
    const int exponent = largest == 0 ? 0 : std::ilogb(largest);
    const double scale = std::ldexp(1.0, std::clamp(exponent, -kLargestExponent, kLargestExponent));
    for (double& x : a) x *= 1 / scale;
    if (!method_.run(problem)) return false;
    for (int64_t i = method_.gives_values ? result_size_ - k_ : m_ * k_; i < result_size_; ++i)
      problem.result[i] *= scale;
    return true;
  }

  Method method_;
  DType dtype_;
  int64_t m_;
  int64_t n_;
  int64_t k_;
  int64_t result_size_;
  int64_t count_;
};

class DecompositionKernel final : public Kernel {
 public:
  DecompositionKernel(Method method, const PrimitiveCall& call)
      : in_(call.inputs[0]),
        out_(call.output()),
        decomposer_(method, in_.shape(), out_.shape(), in_.dtype) {
    needs_.scratch_bytes = decomposer_.memory_size() * int64_t{sizeof(double)};
    needs_.nanoseconds = decomposer_.nanoseconds();
    needs_.uses_threads =
        decomposer_.count() > 1 && needs_.nanoseconds >= scheduling::kWorthSplittingNanoseconds;
  }

  void Run(const Buffers& buffers, KernelContext& context) const override {
    cpu::ParallelRanges(context, needs_.nanoseconds, decomposer_.count(),
                        [&](int64_t begin, int64_t end, std::byte* scratch) {
                          for (int64_t index = begin; index < end; ++index) {
                            decomposer_.Run(cpu::FirstByte(buffers, in_),
                                            cpu::FirstByte(buffers, out_), index,
                                            reinterpret_cast<double*>(scratch));
                          }
                        });
  }

 private:
  Operand in_;
  Operand out_;
  Decomposer decomposer_;
};

Define Decomposition(const char* name, const ShapeRule& rule, Method method) {
  return Primitive(name, rule)
      .Traits(kCostly | kDenseInputs)
      .Batch(0)
      .Reference([method](std::span<const DenseArray> in, const DenseArray& out, const Attrs&) {
        const Decomposer decomposer(method, *in[0].shape, *out.shape, out.dtype);
        std::vector<double> memory(decomposer.memory_size());
        for (int64_t index = 0; index < decomposer.count(); ++index)
          decomposer.Run(in[0].bytes, out.bytes, index, memory.data());
      })
      .Kernel(Device::kCpu, [method](const PrimitiveCall& call) -> std::unique_ptr<Kernel> {
        if (!cpu::AllDense(call) || call.output().size() == 0) return nullptr;
        return std::make_unique<DecompositionKernel>(method, call);
      });
}

// For m x n matrices, m + n + `extra_rows` rows, and m or else min(m, n) columns.
ValueInfo StackedType(Inputs in, int64_t extra_rows, bool complete) {
  Require(in[0].rank() >= 2, "it takes matrices");
  Shape shape = in[0].shape();
  const int64_t m = shape[shape.rank() - 2];
  const int64_t n = shape.back();
  const bool known = m != kUnknownSize && n != kUnknownSize;
  shape[shape.rank() - 2] = known ? m + n + extra_rows : kUnknownSize;
  shape.back() = complete ? m : known ? std::min(m, n) : kUnknownSize;
  return {{CommonType(in, Accepts::kFloats), shape}};
}

Size Height(Value x) { return SizeOf(x, x.rank() - 2); }
Size Width(Value x) { return SizeOf(x, x.rank() - 1); }
Value Rows(Value x, const Size& begin, const Size& end) { return Slice(x, -2, begin, end); }

// Vectors have no derivative where values repeat. They add nothing there, so that the gradient of
// the values stays finite.
Value QuotientOrZero(Value a, Value b) {
  const Value zero = Equal(b, 0);
  return Where(zero, 0, a / Where(zero, 1, b));
}

// QR: Q above R'. The signs are those of Householder's reflections, as in LAPACK.

// A wide matrix is [X Y] = Q [U V], where X = Q U is square. Otherwise Y and V are empty.
Value QrGradient(const Forward& op, Value dy) {
  Require(!op.attrs().Bool("complete"), "a complete Q has no gradient");
  const Size m = Height(op.input());
  const Size k = Width(op.output());
  const Value q = Rows(op.output(), 0, m);
  const Value u = Flip(Rows(op.output(), m, m.Plus(k)));
  const Value dvt = Rows(dy, m.Plus(k), kEnd);
  const Value dq = Rows(dy, 0, m) + MatMul(Slice(op.input(), -1, k, kEnd), dvt);
  const Value inner = MatMul(u, Rows(dy, m, m.Plus(k))) - MatMul(dq, q, true);
  const Value b = dq + MatMul(q, Where(Diagonals(inner) <= 0, inner, Flip(inner)));
  return Concat({Flip(Call("triangular_solve", {u, Flip(b)})), MatMul(q, dvt, false, true)}, -1);
}

ValueInfo QrType(Inputs in, const Attrs& attrs) {
  return StackedType(in, 0, attrs.Bool("complete"));
}

const Registered kQr = Decomposition("qr", QrType, {decompositions::Qr, false, false})
                           .Attr("complete", false)
                           .Gradient(QrGradient);

// The eigenproblem: vectors, as columns, above their values in ascending order. The largest element
// of each vector is positive.

ValueInfo EighType(Inputs in, const Attrs&) {
  Shape shape = in[0].shape();
  Require(shape.rank() >= 2 && Compatible(shape[shape.rank() - 2], shape.back()),
          "it takes square matrices");
  if (int64_t& rows = shape[shape.rank() - 2]; rows != kUnknownSize) ++rows;
  return {{CommonType(in, Accepts::kFloats), shape}};
}

// It is symmetric, as that of cholesky is.
Value EighGradient(const Forward& op, Value dy) {
  const Size n = Width(op.input());
  const Value v = Rows(op.output(), 0, n);
  const Value w = Rows(op.output(), n, kEnd);
  const Value turn = MatMul(v, Rows(dy, 0, n), true);
  const Value inner = Where(Equal(Diagonals(turn), 0), Rows(dy, n, kEnd),
                            QuotientOrZero(turn - Flip(turn), 2 * (w - Flip(w))));
  return MatMul(MatMul(v, inner), v, false, true);
}

const Registered kEigh =
    Decomposition("eigh", EighType, {decompositions::Eigh, true, true}).Gradient(EighGradient);

// The SVD: U above V above the values in descending order. The largest element of each column of V
// is positive.

struct SvdFactors {
  // From the packed factors of `a`, or their gradient.
  SvdFactors(Value packed, Value a)
      : u(Rows(packed, 0, Height(a))),
        v(Rows(packed, Height(a), Height(a).Plus(Width(a)))),
        s(Rows(packed, Height(a).Plus(Width(a)), kEnd)) {}

  Value u;
  Value v;
  Value s;  // A row.
};

Value SvdGradient(const Forward& op, Value dy) {
  const SvdFactors f(op.output(), op.input());
  const SvdFactors d(dy, op.input());
  const Value j = MatMul(f.u, d.u, true);
  const Value k = MatMul(f.v, d.v, true);
  const Value turns = QuotientOrZero((j + k) - Flip(j + k), 2 * (f.s - Flip(f.s))) +
                      QuotientOrZero((j - k) - Flip(j - k), 2 * (f.s + Flip(f.s)));
  // The part of a gradient outside the span of its vectors. For a square basis that is only
  // rounding, which a small value would magnify.
  const auto outside = [&](Value basis, Value gradient, Value within) {
    const Value is_tall = Height(basis).In(basis.builder()) > Width(basis).In(basis.builder());
    return QuotientOrZero(gradient - MatMul(basis, within), Where(is_tall, f.s, 0));
  };
  const Value inner = Where(Equal(Diagonals(turns), 0), d.s, turns);
  return MatMul(MatMul(f.u, inner) + outside(f.u, d.u, j), f.v, false, true) +
         MatMul(f.u, outside(f.v, d.v, k), false, true);
}

ValueInfo SvdType(Inputs in, const Attrs&) { return StackedType(in, 1, false); }

const Registered kSvd =
    Decomposition("svd", SvdType, {decompositions::Svd, false, true}).Gradient(SvdGradient);

// The pseudo-inverse

// (A, which of its singular values count, as a row of bools).
Value PseudoInverse(Value a, Value kept, const Attrs&) {
  const SvdFactors f(Call("svd", {a}), a);
  return MatMul(f.v * Where(kept, 1 / f.s, 0), f.u, false, true);
}

// By Golub and Pereyra's formula, which unlike the SVD's gradient holds for repeated values too.
Value PseudoInverseGradient(const Forward& op, Value dy) {
  const Value a = op.input();
  const Value pt = Flip(op.output());
  const Value left = MatMul(dy, MatMul(pt, pt, true), true);
  const Value inner = MatMul(dy, pt);
  const Value right = MatMul(pt, inner, false, true);
  return (left - MatMul(a, MatMul(pt, left, true))) + (right - MatMul(right, MatMul(pt, a, true))) -
         MatMul(pt, inner);
}

const Registered kPinv = Composite("pinv", PseudoInverse).Gradient(PseudoInverseGradient);

// The determinant

Value LuOfAny(Value a) { return StopGradient(Call("lu", {a}, {{"any_matrix", true}})); }
Value Pivots(Value lu, const Size& n) {
  return Call("diagonal", {Slice(lu, -1, 0, n)}, {{"axis1", -2}, {"axis2", -1}});
}

Value Determinant(Value a, const Attrs&) {
  Require(a.rank() >= 2 && Compatible(a.shape()[a.rank() - 2], a.shape().back()),
          "it takes square matrices");
  const Size n = Width(a);
  const Value lu = LuOfAny(a);
  const Value pivots = Pivots(lu, n);
  const Value stays = Equal(Squeeze(Slice(lu, -1, n, n.Plus(1)), {-1}), Iota(a, n, a.dtype()));
  return Call("prod", {Where(stays, pivots, -pivots)}, {{"axes", Ints{-1}}});
}

// The cofactors. They are det(A) A'^-1 for a regular matrix, and come from the SVD for one that is
// nearly singular. The way that is not taken gets the identity, which needs no iteration.
Value DeterminantGradient(const Forward& op, Value dy) {
  const Value a = op.input();
  const Size n = Width(a);
  const Value det = Unsqueeze(op.output(), {-2, -1});
  const Value lu = Slice(LuOfAny(a), -1, 0, n.Plus(1));
  const Value sizes = Unsqueeze(Abs(Pivots(lu, n)), {-2});
  const double least = a.dtype() == DType::kFloat64 ? 1e-12 : 1e-6;
  const Value small = Cast(sizes <= least * Sum(sizes, {-1}, kKeepDims), a.dtype());
  const Value regular = Equal(Sum(small, {-1}, kKeepDims), 0) & NotEqual(det, 0);
  const auto identity = [](Value like) {
    return Where(Equal(Diagonals(like), 0), 1, ZerosLike(like));
  };
  const Value inverse =
      Call("lu_solve", {a, Where(regular, lu, identity(lu)), identity(a)}, {{"transpose", true}});

  const SvdFactors f(Call("svd", {Where(regular, identity(a), a)}), a);
  const Value sign = Call("sign", {Call("det", {StopGradient(MatMul(f.u, f.v, false, true))})});
  const Value others = Call("other_products", {f.s}, {{"axis", -1}}) * Unsqueeze(sign, {-2, -1});
  return Unsqueeze(dy, {-2, -1}) *
         Where(regular, det * inverse, MatMul(f.u * others, f.v, false, true));
}

const Registered kDet = Composite("det", Determinant).Gradient(DeterminantGradient);

}  // namespace
}  // namespace oarlock
