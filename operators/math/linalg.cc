// Linear systems, on the matrices of the last two axes. A factorization is an op of its own, so a
// gradient, and any other system with the same matrix, reuses it.
//
// The reference kernels work in place in their output, and only ever subtract a multiple of one row
// from another. So they need no extra memory, and the order of their sums does not depend on cache
// sizes or vector widths, as it does in Eigen's own decompositions.
#include <algorithm>
#include <cmath>

#include "framework/program/frozen_costs.h"
#include "framework/registry.h"
#include "operators/checks.h"
#include "operators/cpu/linalg/linalg_kernels.h"
#include "operators/cpu/linalg/linalg_library.h"
#include "operators/math/matmul.h"
#include "operators/ops.h"
#include "operators/reference.h"
#include "operators/tensor/rearrange.h"

namespace oarlock {
namespace {

int64_t RowCount(const Shape& shape) { return shape[shape.rank() - 2]; }
Shape BatchOf(Value x) { return x.shape().Sub(0, x.rank() - 2); }

void CheckSquare(Value a) {
  Require(a.rank() >= 2 && Compatible(RowCount(a.shape()), a.shape().back()),
          "it takes square matrices");
}

void CheckSystem(Value a, Value b) {
  CheckSquare(a);
  Require(b.rank() >= 2 && Compatible(RowCount(b.shape()), a.shape().back()),
          "the right side must have a row for each row of the matrix");
}

Value Lower(Value a, int64_t diagonal = 0) { return Call("tril", {a}, {{"diagonal", diagonal}}); }

// Makes a kernel that calls `work(input, result, attrs)` for each matrix of the result, where
// `input(i)` is the matching matrix of input i. If `work` returns false, the kernel fails, saying
// that the matrix is `flaw`.
template <class Work>
ReferenceFunction ForEachMatrix(const char* flaw, Work work) {
  return [flaw, work](Arrays in, const DenseArray& out, const Attrs& attrs) {
    const int64_t rows = RowCount(*out.shape);
    const int64_t count = out.size / (rows * out.shape->back());
    VisitFloat(out.dtype, [&]<class T>(T) {
      for (int64_t index = 0; index < count; ++index) {
        const auto of = [&](const DenseArray& x) {
          return AsTable<T>(x, rows, x.shape->back(), index);
        };
        if (!work([&](int input) { return of(in[input]); }, of(out), attrs))
          cpu::FailOnMatrix(index, *out.shape, attrs, flaw);
      }
    });
  };
}

// Calls a primitive on matrices and, last, right sides, whose leading axes broadcast. One matrix
// takes all right sides as its columns, so that it is read once and its gradient is one product.
Value SolveAll(const char* op, Values in, const Attrs& attrs) {
  Value& b = in.back();
  const auto matrices = std::span(in).first(in.size() - 1);
  if (b.rank() > 2 && std::ranges::all_of(matrices, [](Value a) { return a.rank() == 2; })) {
    const int axis = b.rank() - 2;
    const Value moved = WithAxisMoved(b, axis, 0);
    b = Reshape(moved, {SizeOf(moved, 0), Product(SizesOf(moved, 1, moved.rank()))});
    return WithAxisMoved(Call("reshape", {Call(op, in, attrs), ShapeOf(moved)}), 0, axis);
  }
  for (const Value a : matrices) b = WithBatchOf(b, a);
  for (Value& a : matrices) a = WithBatchOf(a, b);
  return Call(op, in, attrs);
}

// See cpu::FailOnMatrix.
Attrs InOneMoreLoop(Attrs attrs) { return attrs.Set("loops", attrs.Int("loops") + 1); }

BatchRule FactorAllSteps(const char* op) {
  return [op](Inputs in, const Attrs& attrs, const std::vector<bool>&, const Shape&) {
    return Call(op, {in[0]}, InOneMoreLoop(attrs));
  };
}

BatchRule SolveAllSteps(const char* op) {
  return [op](Inputs in, const Attrs& attrs, const std::vector<bool>&, const Shape&) {
    return SolveAll(op, {in.begin(), in.end()}, InOneMoreLoop(attrs));
  };
}

// (A, ..., B): X, where A X = B.
ValueInfo SolutionType(Inputs in, const Attrs&) {
  CheckSystem(in.front(), in.back());
  Require(Compatible(BatchOf(in.front()), BatchOf(in.back())), "the batch sizes differ");
  return {{CommonType(in, Accepts::kFloats), in.back().shape()}};
}

// Triangular systems

// Returns false if the triangle is singular.
bool SubstituteRows(const auto& a, auto& x, bool upper, bool unit) {
  const int64_t n = x.rows();
  const auto row = [&](int64_t step) { return upper ? n - 1 - step : step; };
  for (int64_t step = 0; step < n; ++step) {
    const int64_t i = row(step);
    for (int64_t known = 0; known < step; ++known) x.row(i) -= a(i, row(known)) * x.row(row(known));
    if (unit) continue;
    if (a(i, i) == 0) return false;
    x.row(i) /= a(i, i);
  }
  return true;
}

constexpr auto kSubstituteReference = [](const auto& input, auto x, const Attrs& attrs) {
  x = input(1);
  return SubstituteRows(input(0), x, attrs.Bool("upper"), attrs.Bool("unitriangular"));
};

Value Substituted(Value a, Value b, bool upper, bool unit = false) {
  return SolveAll("substitute", {a, b}, {{"upper", upper}, {"unitriangular", unit}});
}

Values SubstituteGradients(const Forward& op, Inputs dy) {
  const bool upper = op.attrs().Bool("upper");
  const bool unit = op.attrs().Bool("unitriangular");
  const Value db = Substituted(Flip(op.input(0)), dy[0], !upper, unit);
  if (!op.Wants(0)) return {Value(), db};
  const Value da = Call("product", {db, Flip(op.output())});
  const int64_t edge = unit ? 1 : 0;
  return {upper ? Call("triu", {-da}, {{"diagonal", edge}}) : Lower(-da, -edge), db};
}

// It reads only one triangle of A.
const Registered kSubstitute = Primitive("substitute", SolutionType)
                                   .Arity(2)
                                   .Attr("upper", true)
                                   .Attr("unitriangular", false)
                                   .Attr("loops", 0)
                                   .Traits(kCostly | kCanFail)
                                   .Batch(kAnyInput, SolveAllSteps("substitute"))
                                   .Reference(ForEachMatrix(cpu::kSingular, kSubstituteReference))
                                   .Kernel(Device::kCpu, cpu::MakeSubstituteKernel)
                                   .Gradients(SubstituteGradients);

Value SolveTriangular(Value a, Value b, const Attrs& attrs) {
  CheckSystem(a, b);
  const bool transpose = attrs.Bool("transpose");
  return Substituted(transpose ? Flip(a) : a, b, attrs.Bool("upper") != transpose,
                     attrs.Bool("unitriangular"));
}

const Registered kTriangularSolve = Composite("triangular_solve", SolveTriangular)
                                        .Attr("upper", true)
                                        .Attr("transpose", false)
                                        .Attr("unitriangular", false);

// General systems

// The factors of P A = L U, by Gaussian elimination with partial pivoting. L has ones on its
// diagonal, and shares a square with U. One more column has P: for each step, the row that it
// exchanged its own with. As one tensor, the factors can be batched and recomputed like any other.
//
// With "any_matrix", A may be singular or rectangular, the factors have a gradient, and a second
// extra column tells the row of A that each row has come from.
ValueInfo WithExtraColumns(Inputs in, int64_t count) {
  Shape shape = in[0].shape();
  if (shape.back() != kUnknownSize) shape.back() += count;
  return {{CommonType(in, Accepts::kFloats), shape}};
}

ValueInfo LuType(Inputs in, const Attrs& attrs) {
  const bool any_matrix = attrs.Bool("any_matrix");
  Require(in[0].rank() >= 2, "it takes matrices");
  if (!any_matrix) CheckSquare(in[0]);
  return WithExtraColumns(in, any_matrix ? 2 : 1);
}

constexpr auto kLuReference = [](const auto& input, auto factors, const Attrs& attrs) {
  const bool any_matrix = attrs.Bool("any_matrix");
  const int64_t rows = factors.rows();
  const int64_t n = input(0).cols();
  auto m = factors.leftCols(n);
  m = input(0);
  for (int64_t i = 0; i < rows; ++i) factors.row(i).tail(factors.cols() - n).setConstant(i);
  for (int64_t k = 0; k < std::min(rows, n); ++k) {
    int64_t pivot = k;
    for (int64_t i = k + 1; i < rows; ++i) {
      if (std::abs(m(i, k)) > std::abs(m(pivot, k)) || std::isnan(m(i, k))) pivot = i;
    }
    if (m(pivot, k) == 0) {
      if (any_matrix) continue;
      return false;
    }
    if (any_matrix) std::swap(factors(k, n + 1), factors(pivot, n + 1));
    if (pivot != k) m.row(k).swap(m.row(pivot));
    factors(k, n) = pivot;
    for (int64_t i = k + 1; i < rows; ++i) {
      m(i, k) /= m(k, k);
      m.row(i).tail(n - k - 1) -= m(i, k) * m.row(k).tail(n - k - 1);
    }
  }
  return true;
};

// The matrices `x`, cut or extended to `size` rows and columns. They grow by parts of the identity.
Value Squared(Value x, const Size& size) {
  for (const int axis : {x.rank() - 2, x.rank() - 1}) {
    const Value longer = Concat({x, Full(x, SizesWith(x, axis, size), 0)}, axis);
    const Value added = PositionsAlong(longer, axis) >= SizeOf(x, axis).In(x.builder());
    x = Slice(Where(added & Equal(Diagonals(longer), 0), 1, longer), axis, 0, size);
  }
  return x;
}

// P' L'^-1 (tril(L' dL, -1) + triu(dU U')) U'^-1, with L and U made square.
Values LuGradients(const Forward& op, Inputs dy) {
  if (!op.attrs().Bool("any_matrix")) return {Value()};
  const int last = op.input().rank() - 1;
  const Size rows = SizeOf(op.input(), last - 1);
  const Size n = SizeOf(op.input(), last);
  const Value factors = Slice(op.output(), last, 0, n);
  const Value d = Slice(dy[0], last, 0, n);
  const Value lt = Flip(Squared(Where(Equal(Diagonals(factors), 0), 1, Lower(factors)), rows));
  const Value u = Squared(Call("triu", {factors}), n);
  const Value inner = Where(Diagonals(d) < 0, MatMul(lt, d), MatMul(d, u, false, true));
  const Value da = Substituted(lt, Flip(Substituted(u, Flip(inner), true)), true);
  const Value origins = Cast(Flip(Slice(op.output(), last, n.Plus(1), kEnd)), DType::kInt64);
  return {MatMul(Cast(Equal(PositionsAlong(d, last - 1), origins), d.dtype()), da)};
}

const Registered kLu = Primitive("lu", LuType)
                           .Attr("any_matrix", false)
                           .Attr("loops", 0)
                           .Traits(kCostly | kCanFail)
                           .Batch(0, FactorAllSteps("lu"))
                           .Reference(ForEachMatrix(cpu::kSingular, kLuReference))
                           .Kernel(Device::kCpu, cpu::MakeLuKernel)
                           .Gradients(LuGradients);

// (A, its factors, B): X, where A X = B, or with "transpose" A' X = B. The kernels read only the
// factors. A is there to receive the gradient, which is far cheaper than one through the factors.
ValueInfo LuSolutionType(Inputs in, const Attrs& attrs) {
  CheckSquare(in[0]);
  Require(Compatible(WithExtraColumns(in, 1), in[1].info()), "the factors do not match the matrix");
  return SolutionType(in, attrs);
}

constexpr auto kLuSolveReference = [](const auto& input, auto x, const Attrs& attrs) {
  auto factors = input(1);
  const int64_t n = factors.rows();
  const auto exchange = [&](int64_t i) {
    const int64_t other = cpu::ExchangedRow(cpu::MatrixView{factors.data(), n + 1}, n, i);
    if (other != i) x.row(i).swap(x.row(other));
  };
  x = input(2);
  if (!attrs.Bool("transpose")) {
    for (int64_t i = 0; i < n; ++i) exchange(i);
    return SubstituteRows(factors, x, false, true) && SubstituteRows(factors, x, true, false);
  }
  const bool regular = SubstituteRows(factors.transpose(), x, false, false) &&
                       SubstituteRows(factors.transpose(), x, true, true);
  for (int64_t i = n - 1; i >= 0; --i) exchange(i);
  return regular;
};

Values LuSolveGradients(const Forward& op, Inputs dy) {
  const bool transpose = op.attrs().Bool("transpose");
  const Value db = Call("lu_solve", {op.input(0), op.input(1), dy[0]}, {{"transpose", !transpose}});
  if (!op.Wants(0)) return {Value(), Value(), db};
  const Value x = op.output();
  return {transpose ? Call("product", {-x, Flip(db)}) : Call("product", {db, Flip(-x)}), Value(),
          db};
}

const Registered kLuSolve = Primitive("lu_solve", LuSolutionType)
                                .Arity(3)
                                .Attr("transpose", false)
                                .Attr("loops", 0)
                                .Traits(kCostly | kCanFail)
                                .Batch(kAnyInput, SolveAllSteps("lu_solve"))
                                .Reference(ForEachMatrix(cpu::kSingular, kLuSolveReference))
                                .Kernel(Device::kCpu, cpu::MakeLuSolveKernel)
                                .Gradients(LuSolveGradients);

// X, where A X = B. The leading axes broadcast.
Value SolveSystem(Value a, Value b, const Attrs&) {
  CheckSystem(a, b);
  return SolveAll("lu_solve", {a, StopGradient(Call("lu", {a})), b}, {});
}

const Registered kSolve = Composite("solve", SolveSystem);

// [A, B] becomes [I, X], where A X = B. Saved programs have it in their gradients.
Value ReduceRows(Value m, const Attrs&) {
  const Shape& shape = m.shape();
  Require(shape.rank() >= 2 && (shape.back() == kUnknownSize || RowCount(shape) <= shape.back()),
          "it takes matrices that are at least as wide as they are tall");
  const Size n = SizeOf(m, m.rank() - 2);
  const Value a = Slice(m, -1, 0, n);
  const Value identity = Where(Equal(Diagonals(a), 0), 1, ZerosLike(a));
  const Value reduced = Concat({identity, Call("solve", {a, Slice(m, -1, n, kEnd)})}, -1);
  return Call("reshape", {reduced, ShapeOf(m)});
}

const Registered kRowReduce = Composite("row_reduce", ReduceRows);

// Positive definite systems

// The lower triangular L with L L' = A. It reads the lower triangle of A.
ValueInfo FactorType(Inputs in, const Attrs&) {
  CheckSquare(in[0]);
  return {{CommonType(in, Accepts::kFloats), in[0].shape()}};
}

// It works on the transpose L', whose rows are contiguous, and moves each finished row into its
// column of L.
constexpr auto kCholeskyReference = [](const auto& input, auto u, const Attrs&) {
  u = input(0).transpose();
  const int64_t n = u.rows();
  for (int64_t k = 0; k < n; ++k) {
    if (!(u(k, k) > 0)) return false;
    const int64_t rest = n - k - 1;
    u(k, k) = std::sqrt(u(k, k));
    u.row(k).tail(rest) /= u(k, k);
    for (int64_t i = k + 1; i < n; ++i) u.row(i).tail(n - i) -= u(k, i) * u.row(k).tail(n - i);
    u.col(k).tail(rest) = u.row(k).tail(rest).transpose();
    u.row(k).tail(rest).setZero();
  }
  return true;
};

// A product U B with an upper triangular U, of which only the lower triangle is right. A large one
// is cut into bands of rows, which leave out the zeros of U and most of the other triangle.
Value LowerOfProduct(Value upper, Value b) {
  constexpr int64_t kBand = 2 * frozen::kFactorBlock;
  constexpr int64_t kMostBands = 8;
  const int64_t n = upper.shape().back();
  if (n == kUnknownSize || n <= kBand) return MatMul(upper, b);
  const int64_t height = std::max(kBand, CeilDiv(n, kMostBands));
  Values bands;
  for (int64_t first = 0; first < n; first += height) {
    const int64_t end = std::min(n, first + height);
    const Value band = MatMul(Slice(Slice(upper, -2, first, end), -1, first, n),
                              Slice(Slice(b, -2, first, n), -1, 0, end));
    bands.push_back(Concat({band, Full(band, SizesWith(band, band.rank() - 1, n - end), 0)}, -1));
  }
  return Concat(bands, -2);
}

// As in Paddle, the gradient is symmetric: L'^-1 S L^-1 / 2, where S is the symmetric matrix with
// the lower triangle of L' dL.
Value FactorGradient(const Forward& op, Value dy) {
  const Value upper = Flip(op.output());
  const Value p = LowerOfProduct(upper, dy);
  const Value half = Where(Diagonals(p) <= 0, p, Flip(p)) * 0.5;
  return Substituted(upper, Flip(Substituted(upper, half, true)), true);
}

const Registered kCholesky = Primitive("cholesky", FactorType)
                                 .Attr("loops", 0)
                                 .Traits(kCostly | kCanFail)
                                 .Batch(0, FactorAllSteps("cholesky"))
                                 .Reference(ForEachMatrix(cpu::kIndefinite, kCholeskyReference))
                                 .Kernel(Device::kCpu, cpu::MakeCholeskyKernel)
                                 .Gradient(FactorGradient);

}  // namespace
}  // namespace oarlock
