// Linear systems, on the matrices of the last two axes. Both kernels work in place in their output,
// and only ever subtract a multiple of one row from another. So they need no extra memory, and the
// order of their sums does not depend on cache sizes or vector widths, as it does in Eigen's own
// decompositions.
#include <cmath>

#include "framework/registry.h"
#include "operators/checks.h"
#include "operators/math/matmul.h"
#include "operators/ops.h"
#include "operators/reference.h"
#include "operators/tensor/rearrange.h"

namespace oarlock {
namespace {

int64_t RowCount(const Shape& shape) { return shape[shape.rank() - 2]; }

void CheckSquare(Value a) {
  Require(a.rank() >= 2 && Compatible(RowCount(a.shape()), a.shape().back()),
          "it takes square matrices");
}

Value Upper(Value a, int64_t diagonal = 0) { return Call("triu", {a}, {{"diagonal", diagonal}}); }
Value Lower(Value a, int64_t diagonal = 0) { return Call("tril", {a}, {{"diagonal", diagonal}}); }
Value Solve(Value a, Value b) { return Call("solve", {a, b}); }

// Makes a kernel that calls `work(given, result)` for each matrix. If `work` returns false, the
// kernel fails, saying that the matrix is `flaw`, such as "singular".
template <class Work>
ReferenceFunction ForEachMatrix(const char* flaw, Work work) {
  return [flaw, work](Arrays in, const DenseArray& out, const Attrs&) {
    const int64_t rows = RowCount(*out.shape);
    const int64_t columns = out.shape->back();
    const int64_t count = out.size / (rows * columns);
    VisitFloat(out.dtype, [&]<class T>(T) {
      for (int64_t i = 0; i < count; ++i) {
        if (work(AsTable<T>(in[0], rows, columns, i), AsTable<T>(out, rows, columns, i))) continue;
        Fail(ErrorKind::kValue, count == 1 ? "the matrix" : Str("matrix ", i, " of the batch"),
             " is ", flaw);
      }
    });
  };
}

// [A, B] becomes [I, X], where A X = B.
ValueInfo ReducedRowsType(Inputs in, const Attrs&) {
  const Shape& shape = in[0].shape();
  Require(shape.rank() >= 2 && (shape.back() == kUnknownSize || RowCount(shape) <= shape.back()),
          "it takes matrices that are at least as wide as they are tall");
  return {{CommonType(in, Accepts::kFloats), shape}};
}

// Gaussian elimination with partial pivoting. It skips zeros, so an upper triangular A costs only
// the back substitution.
constexpr auto kEliminate = [](const auto& given, auto m) {
  m = given;
  const int64_t n = m.rows();
  for (int64_t k = 0; k < n; ++k) {
    int64_t pivot = k;
    for (int64_t i = k + 1; i < n; ++i) {
      if (std::abs(m(i, k)) > std::abs(m(pivot, k)) || std::isnan(m(i, k))) pivot = i;
    }
    if (m(pivot, k) == 0) return false;
    if (pivot != k) m.row(k).swap(m.row(pivot));
    const int64_t rest = m.cols() - k - 1;
    for (int64_t i = k + 1; i < n; ++i) {
      if (m(i, k) != 0) m.row(i).tail(rest) -= m(i, k) / m(k, k) * m.row(k).tail(rest);
    }
  }
  auto x = m.rightCols(m.cols() - n);
  for (int64_t i = n - 1; i >= 0; --i) {
    for (int64_t k = i + 1; k < n; ++k) x.row(i) -= m(i, k) * x.row(k);
    x.row(i) /= m(i, i);
  }
  m.leftCols(n).matrix().setIdentity();
  return true;
};

Value ReducedRowsGradient(const Forward& op, Value dy) {
  const Size n = SizeOf(dy, dy.rank() - 2);
  const Value db = Solve(Flip(Slice(op.input(), -1, 0, n)), Slice(dy, -1, n, kEnd));
  return Concat({-Call("product", {db, Flip(Slice(op.output(), -1, n, kEnd))}), db}, -1);
}

const Registered kRowReduce = Primitive("row_reduce", ReducedRowsType)
                                  .Traits(kCostly | kCanFail)
                                  .Batch(0)
                                  .Reference(ForEachMatrix("singular", kEliminate))
                                  .Gradient(ReducedRowsGradient);

// X, where A X = B. The leading axes broadcast.
Value SolveSystem(Value a, Value b, const Attrs&) {
  CheckSquare(a);
  Require(b.rank() >= 2 && Compatible(RowCount(b.shape()), a.shape().back()),
          "the right side must have a row for each row of the matrix");
  const Value sides = WithBatchOf(b, a);
  const Value reduced = Call("row_reduce", {Concat({WithBatchOf(a, b), sides}, -1)});
  return Call("reshape", {Slice(reduced, -1, SizeOf(a, a.rank() - 1), kEnd), ShapeOf(sides)});
}

const Registered kSolve = Composite("solve", SolveSystem);

// Reads only one triangle of A. A lower triangular system is solved as an upper triangular one, by
// reversing the order of its equations and unknowns.
Value SolveTriangular(Value a, Value b, const Attrs& attrs) {
  CheckSquare(a);
  Require(b.rank() >= 2, "the right side must be a matrix");
  const bool upper = attrs.Bool("upper");
  a = upper ? Upper(a) : Lower(a);
  if (attrs.Bool("unitriangular")) {
    a = Where(Equal(PositionsAlong(a, a.rank() - 2), PositionsAlong(a, a.rank() - 1)), 1, a);
  }
  if (attrs.Bool("transpose")) a = Flip(a);
  if (upper != attrs.Bool("transpose")) return Solve(a, b);
  const Value x =
      Solve(Call("flip", {a}, {{"axes", Ints{-2, -1}}}), ReversedAlong(b, b.rank() - 2));
  return ReversedAlong(x, x.rank() - 2);
}

const Registered kTriangularSolve = Composite("triangular_solve", SolveTriangular)
                                        .Attr("upper", true)
                                        .Attr("transpose", false)
                                        .Attr("unitriangular", false);

// The lower triangular L with L L' = A. It reads the lower triangle of A.
ValueInfo FactorType(Inputs in, const Attrs&) {
  CheckSquare(in[0]);
  return {{CommonType(in, Accepts::kFloats), in[0].shape()}};
}

// Cholesky factorization. It works on the transpose L', whose rows are contiguous, and moves each
// finished row into its column of L.
constexpr auto kFactorize = [](const auto& given, auto u) {
  u = given.transpose();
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

// As in Paddle, the gradient is symmetric: L'^-1 S L^-1 / 2, where S is the symmetric matrix with
// the lower triangle of L' dL.
Value FactorGradient(const Forward& op, Value dy) {
  const Value upper = Flip(op.output());
  const Value p = MatMul(upper, dy);
  return Solve(upper, Flip(Solve(upper, Lower(p) + Flip(Lower(p, -1))))) * 0.5;
}

const Registered kCholesky = Primitive("cholesky", FactorType)
                                 .Traits(kCostly | kCanFail)
                                 .Batch(0)
                                 .Reference(ForEachMatrix("not positive definite", kFactorize))
                                 .Gradient(FactorGradient);

}  // namespace
}  // namespace oarlock
