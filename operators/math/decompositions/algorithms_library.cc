// These use Eigen's reflections, rotations and symmetric QR iteration on the caller's memory.
// Eigen's decomposition classes would allocate, and their blocked products add in an order that
// depends on the size of the caches.
#include "operators/math/decompositions/algorithms.h"

// Vector code adds in an order that depends on alignment, and on Arm it fuses multiplications. The
// new name keeps the linker from mixing this Eigen with the vectorized one of other files.
#define EIGEN_DONT_VECTORIZE
#define Eigen ScalarEigen  // NOLINT(readability-identifier-naming)
#include <Eigen/Eigenvalues>
#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

namespace oarlock::decompositions {
namespace {

using Matrix = Eigen::Map<Eigen::MatrixXd>;
using Column = Eigen::Map<Eigen::VectorXd>;
using Rotation = Eigen::JacobiRotation<double>;

// As in LAPACK. Two or three are usual.
constexpr int64_t kMostSweepsPerValue = 30;

class Arena {
 public:
  explicit Arena(double* memory) : next_(memory) {}
  Matrix Take(int64_t rows, int64_t columns) { return {Advance(rows * columns), rows, columns}; }
  Column Take(int64_t size) { return {Advance(size), size}; }

 private:
  double* Advance(int64_t size) { return (next_ += size) - size; }
  double* next_;
};

// The part of column `j` from row `i` down.
Column Below(Matrix& a, int64_t i, int64_t j) {
  return {a.data() + j * a.rows() + i, a.rows() - i};
}

// Replaces `x` by the reflection I - tau v v' that leaves only its first element, and returns tau.
// The first element of v is 1, and in its place stands the element that is left.
double MakeReflection(Column x) {
  double tau = 0;
  double left = 0;
  x.makeHouseholderInPlace(tau, left);
  x[0] = left;
  return tau;
}

// Reflects the last rows of the columns from `first` on.
void Reflect(Matrix& a, int64_t first, const Column& v, double tau) {
  const int64_t rest = v.size() - 1;
  for (int64_t j = first; tau != 0 && j < a.cols(); ++j) {
    Column x = Below(a, a.rows() - v.size(), j);
    const double along = tau * (x[0] + v.tail(rest).dot(x.tail(rest)));
    x[0] -= along;
    x.tail(rest) -= along * v.tail(rest);
  }
}

// The first columns of a product of reflections, which start `shift` rows below the diagonal.
void Multiply(Matrix& reflections, const Column& taus, int64_t shift, Matrix& q) {
  q.setIdentity();
  for (int64_t j = taus.size() - 1; j >= 0; --j)
    Reflect(q, j + shift, Below(reflections, j + shift, j), taus[j]);
}

// The sign that makes the first of the largest elements of a column positive.
double SignOf(const Matrix& vectors, int64_t j) {
  Eigen::Index largest = 0;
  vectors.col(j).cwiseAbs().maxCoeff(&largest);
  return vectors(largest, j) < 0 ? -1 : 1;
}

// U B V', where B has `d` on its diagonal and `e` above it.
struct Bidiagonal {
  Matrix u;
  Column d;
  Column e;
  Matrix v;

  // Reduces a matrix that is at least as tall as it is wide.
  void Reduce(Matrix& a, Arena arena) {
    const int64_t n = a.cols();
    Matrix right = arena.Take(n, n);
    Column left_taus = arena.Take(n);
    Column right_taus = arena.Take(n - 1);
    Column work = arena.Take(a.rows());
    for (int64_t j = 0; j < n; ++j) {
      left_taus[j] = MakeReflection(Below(a, j, j));
      Reflect(a, j + 1, Below(a, j, j), left_taus[j]);
      d[j] = a(j, j);
      if (j + 1 == n) break;
      Column row = Below(right, j + 1, j);
      row = a.row(j).tail(row.size()).transpose();
      right_taus[j] = MakeReflection(row);
      e[j] = std::exchange(row[0], 1);
      auto along = work.head(a.rows() - j - 1);
      along.setZero();
      for (int64_t i = 0; i < row.size(); ++i) along += row[i] * Below(a, j + 1, j + 1 + i);
      for (int64_t i = 0; i < row.size(); ++i)
        Below(a, j + 1, j + 1 + i) -= right_taus[j] * row[i] * along;
    }
    Multiply(a, left_taus, 0, u);
    Multiply(right, right_taus, 1, v);
  }

  // Golub and Kahan's iteration, which leaves the singular values, of either sign, in `d`.
  bool Diagonalize() {
    const double norm = std::max(d.cwiseAbs().maxCoeff(), e.cwiseAbs().maxCoeff());
    const double noise = std::numeric_limits<double>::epsilon() * norm;
    int64_t last = d.size() - 1;
    for (int64_t sweeps = 0; last > 0;) {
      int64_t first = last;
      while (first > 0 && std::abs(e[first - 1]) > noise) {
        if (std::abs(d[first - 1]) <= noise) {
          ClearRow(first - 1, last);
          break;
        }
        --first;
      }
      if (first > 0) e[first - 1] = 0;
      if (first == last) {
        --last;
      } else {
        if (++sweeps > kMostSweepsPerValue * d.size()) return false;
        Sweep(first, last);
      }
    }
    return true;
  }

  // Splits B after a row that has only noise on the diagonal.
  void ClearRow(int64_t row, int64_t last) {
    d[row] = 0;
    double bulge = e[row];
    for (int64_t i = row + 1; i <= last; ++i) {
      Rotation g;
      g.makeGivens(d[i], bulge, &d[i]);
      u.applyOnTheRight(i, row, g);
      bulge = 0;
      if (i < last) Rotate(g, e[i], bulge);
    }
  }

  // One implicit QR step on B' B, with Wilkinson's shift.
  void Sweep(int64_t first, int64_t last) {
    const auto square = [](double x) { return x * x; };
    const double corner = square(d[last]) + square(e[last - 1]);
    const double before = square(d[last - 1]) + (last - 1 > first ? square(e[last - 2]) : 0);
    const double coupling = square(d[last - 1] * e[last - 1]);
    const double half = (before - corner) / 2;
    const double shift =
        corner - coupling / (half + std::copysign(std::sqrt(square(half) + coupling), half));
    double kept = square(d[first]) - shift;
    double bulge = d[first] * e[first];
    for (int64_t i = first; i < last; ++i) {
      Rotation g;
      g.makeGivens(kept, bulge, i > first ? &e[i - 1] : nullptr);
      v.applyOnTheRight(i, i + 1, g);
      Rotate(g, d[i], e[i]);
      Rotate(g, bulge = 0, d[i + 1]);
      g.makeGivens(double{d[i]}, bulge, &d[i]);
      u.applyOnTheRight(i, i + 1, g);
      Rotate(g, e[i], d[i + 1]);
      if (i + 1 < last) Rotate(g, bulge = 0, e[i + 1]);
      kept = e[i];
    }
  }

  static void Rotate(const Rotation& g, double& x, double& y) {
    y = g.s() * std::exchange(x, g.c() * x - g.s() * y) + g.c() * y;
  }
};

}  // namespace

bool Qr(const Problem& problem) {
  const auto [m, n, k, memory, result] = problem;
  Arena arena(memory);
  Matrix a = arena.Take(m, n);
  Matrix q = arena.Take(m, k);
  Column taus = arena.Take(std::min(m, n));
  for (int64_t j = 0; j < taus.size(); ++j) {
    taus[j] = MakeReflection(Below(a, j, j));
    Reflect(a, j + 1, Below(a, j, j), taus[j]);
  }
  Multiply(a, taus, 0, q);
  Matrix out(result, k, m + n);
  out.leftCols(m) = q.transpose();
  out.rightCols(n) = a.topRows(k).triangularView<Eigen::Upper>();
  return true;
}

bool Eigh(const Problem& problem) {
  const int64_t n = problem.n;
  Arena arena(problem.memory);
  Matrix a = arena.Take(n, n);
  Matrix vectors = arena.Take(n, n);
  Column taus = arena.Take(n - 1);
  Column values = arena.Take(n);
  Column beside = arena.Take(n - 1);
  Eigen::internal::tridiagonalization_inplace(a, taus);
  values = a.diagonal();
  for (int64_t i = 0; i + 1 < n; ++i) beside[i] = a(i + 1, i);
  Multiply(a, taus, 1, vectors);
  if (Eigen::internal::computeFromTridiagonal_impl(values, beside, kMostSweepsPerValue, true,
                                                   vectors) != Eigen::Success)
    return false;
  Matrix out(problem.result, n, n + 1);
  for (int64_t j = 0; j < n; ++j)
    out.row(j).head(n) = SignOf(vectors, j) * vectors.col(j).transpose();
  out.col(n) = values;
  return true;
}

bool Svd(const Problem& problem) {
  const auto [m, n, k, memory, result] = problem;
  Arena arena(memory);
  Matrix given = arena.Take(m, n);
  Matrix tall = m < n ? arena.Take(n, m) : given;
  if (m < n) tall = given.transpose();
  // The memory of a wide matrix is free once it has been transposed.
  Bidiagonal b{m < n ? Matrix(memory, n, m) : arena.Take(m, n), arena.Take(k), arena.Take(k),
               arena.Take(k, k)};
  b.e.setZero();
  b.Reduce(tall, arena);
  if (!b.Diagonalize()) return false;

  const Matrix& u = m < n ? b.v : b.u;
  const Matrix& v = m < n ? b.u : b.v;
  Column& sizes = b.e;
  sizes = b.d.cwiseAbs();
  Matrix out(result, k, m + n + 1);
  for (int64_t place = 0; place < k; ++place) {
    Eigen::Index j = 0;
    out(place, m + n) = sizes.maxCoeff(&j);
    sizes[j] = -1;
    const double sign = SignOf(v, j);
    out.row(place).head(m) = (b.d[j] < 0 ? -sign : sign) * u.col(j).transpose();
    out.row(place).segment(m, n) = sign * v.col(j).transpose();
  }
  return true;
}

}  // namespace oarlock::decompositions
