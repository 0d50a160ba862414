// Factorizations and substitutions of one matrix, in place, with nearly all arithmetic in the
// product's register tile. They share one step. Once a diagonal block is a triangle, the rows
// beside it are solved, and their product with the columns below it leaves a smaller problem:
//
//   | L   X |        X = L^-1 X
//   | A   C |        C = C - A X
//
// The tile can only add, so a leaf writes -X in the tile's packed form as it solves for X.
#pragma once

#include <algorithm>
#include <array>

#include "framework/program/frozen_costs.h"
#include "framework/program/scheduling_costs.h"
#include "operators/cpu/linalg/linalg_library.h"
#include "operators/cpu/operands.h"
#include "operators/cpu/simd/vector_library.h"
#include "operators/cpu/widest_vectors.h"

namespace oarlock::cpu {

// Threads share columns in multiples of this, which are whole vectors with any instruction set.
inline constexpr int64_t kColumnGrain = 16;

template <class T>
class Substitution {
 public:
  using Matrix = MatrixView<T>;

  // The most columns at a time, so that their packed block stays in L2.
  static constexpr int64_t kWidestStrip = 1024 / sizeof(T);

  // A right operand of the product.
  struct Packed {
    T* data;
    int64_t panel_stride;
  };

  explicit Substitution(Isa isa)
      : vectors_(LinalgFunctionsFor<T>(isa)), product_(LibraryFor(isa).product(DTypeOf<T>())) {}

  const LinalgFunctions<T>& vectors() const { return vectors_; }

  // The elements of scratch that Solve needs.
  static int64_t ScratchSize(int64_t n, int64_t columns) {
    return MaxPackedSize(std::min(n, frozen::kSubstitutionBlock), std::min(columns, kWidestStrip),
                         sizeof(T));
  }

  // Solves for at most kWidestStrip columns.
  void Solve(const Matrix& a, int64_t n, TrianglePart part, const Matrix& x, int64_t columns,
             T* scratch) const {
    for (int64_t done = 0; done < n; done += frozen::kSubstitutionBlock) {
      const int64_t rows = std::min(frozen::kSubstitutionBlock, n - done);
      const int64_t left = n - done - rows;
      const int64_t first = part.upper ? left : done;
      const int64_t next = part.upper ? 0 : done + rows;
      const Packed solved = PackedAt(scratch, rows, 0);
      SolveBlock(a.From(first, first), rows, part, x.From(first, 0), columns, solved);
      if (left > 0) AddProduct(x.From(next, 0), a.From(next, first), solved, left, columns, rows);
    }
  }

  // Solves a system of at most frozen::kProductDepth rows, and leaves -X in `solved`.
  void SolveBlock(const Matrix& a, int64_t n, TrianglePart part, const Matrix& x, int64_t columns,
                  const Packed& solved) const {
    const int64_t lanes = product_.lanes;
    for (int64_t done = 0; done < n; done += frozen::kLinalgLeaf) {
      const int64_t rows = std::min(frozen::kLinalgLeaf, n - done);
      const int64_t first = part.upper ? n - done - rows : done;
      const int64_t known = part.upper ? n - done : 0;
      if (done > 0) {
        AddProduct(x.From(first, 0), a.From(first, known),
                   {solved.data + known * lanes, solved.panel_stride}, rows, columns, done);
      }
      const Matrix leaf = a.From(first, first);
      const int64_t start = part.upper ? first + rows - 1 : first;
      const int64_t step = part.upper ? -1 : 1;
      vectors_.substitute({part.upper ? leaf.Reversed(rows) : leaf, rows, part.unit, &x(start, 0),
                           step * x.row_stride, columns, solved.data + start * lanes, step * lanes,
                           solved.panel_stride});
    }
  }

  // The part from `column` on of a packed matrix of `depth` rows.
  Packed PackedAt(T* data, int64_t depth, int64_t column) const {
    const int64_t stride = product_.PanelStride(depth);
    return {data + column / product_.lanes * stride, stride};
  }

  // c += a b
  void AddProduct(const Matrix& c, const Matrix& a, const Packed& b, int64_t rows, int64_t columns,
                  int64_t depth) const {
    const auto bytes = [](T* data) { return reinterpret_cast<std::byte*>(data); };
    product_.multiply({bytes(a.data), a.row_stride, a.column_stride, bytes(b.data), b.panel_stride,
                       product_.lanes, bytes(c.data), c.row_stride, rows, columns, depth, true});
  }

 private:
  LinalgFunctions<T> vectors_;
  ProductFunctions product_;
};

// One run of a factorization, of `a` into `out`. Its methods return false if the matrix has none.
template <class T>
class Factorization {
 public:
  using Matrix = MatrixView<T>;

  // With `shares`, it spreads its work over the context's threads.
  Factorization(const Substitution<T>& substitution, const Matrix& out, int64_t n,
                std::byte* memory, KernelContext& context, bool shares)
      : substitution_(substitution),
        m_(out),
        n_(n),
        panel_(reinterpret_cast<T*>(memory)),
        packed_(panel_ + kLeaf * PanelPitch(n)),
        context_(context),
        shares_(shares) {}

  static int64_t MemoryBytes(int64_t n) {
    return (kLeaf * PanelPitch(n) + MaxPackedSize(BlockFor(n), n, sizeof(T))) * int64_t{sizeof(T)};
  }

  bool Lu(const Matrix& a) const {
    Read(a);
    return Lu(0, n_, BlockFor(n_));
  }

  bool Cholesky(const Matrix& a) const {
    Read(a);
    if (!Cholesky(0, n_, BlockFor(n_))) return false;
    ForEachBand(0, n_, CopyTime() / 2, [&](int64_t first, int64_t rows) {
      for (int64_t i = first; i < first + rows; ++i) std::fill_n(&m_(i, i) + 1, n_ - i - 1, 0);
    });
    return true;
  }

 private:
  static constexpr int64_t kLeaf = frozen::kLinalgLeaf;
  static constexpr int64_t kWidestStrip = Substitution<T>::kWidestStrip;

  static int64_t BlockFor(int64_t n) {
    return n > 2 * frozen::kFactorBlock ? frozen::kFactorBlock : kLeaf;
  }
  // An odd number of cache lines, so that the columns do not compete for the same L1 sets.
  static int64_t PanelPitch(int64_t rows) {
    constexpr int64_t kLine = kAlignment / sizeof(T);
    return RoundUp(rows + kPanelPadding, 2 * kLine) + kLine;
  }
  static double ProductTime(int64_t rows, int64_t columns, int64_t depth) {
    return 2 * static_cast<double>(rows * columns * depth) / frozen::kProductFlopsPerNanosecond;
  }
  double CopyTime() const {
    return frozen::kCopiedByteNanoseconds * static_cast<double>(n_ * n_ * int64_t{sizeof(T)});
  }

  // Factorizes the columns [begin, end), from row `begin` down.
  bool Lu(int64_t begin, int64_t end, int64_t block) const {
    for (int64_t k = begin; k < end; k += block) {
      const int64_t next = std::min(k + block, end);
      if (!(block == kLeaf ? LuLeaf(k, next - k) : Lu(k, next, kLeaf))) return false;
      ForEachStrip(k, next, end, [&](int64_t first, int64_t columns) {
        SolveBeside(k, next, {.unit = true}, first, columns);
      });
      UpdateRest(k, next, n_, end, false);
    }
    return true;
  }

  // The search for a pivot runs down a column, so it works on a transposed copy.
  bool LuLeaf(int64_t k, int64_t columns) const {
    const LinalgFunctions<T>& vectors = substitution_.vectors();
    const int64_t rows = n_ - k;
    const Matrix panel{panel_, PanelPitch(rows)};
    std::array<int64_t, kLeaf> exchanged;
    vectors.copy(panel, m_.From(k, k).Transposed(), columns, rows);
    if (!vectors.eliminate(panel.data, panel.row_stride, rows, columns, exchanged.data()))
      return false;
    for (int64_t j = 0; j < columns; ++j) {
      if (exchanged[j] != j) vectors.exchange(&m_(k + j, 0), &m_(k + exchanged[j], 0), n_);
      m_(k + j, n_) = static_cast<T>(k + exchanged[j]);
    }
    vectors.copy(m_.From(k, k), panel.Transposed(), rows, columns);
    return true;
  }

  // Factorizes the diagonal block [begin, end). X is the transpose of the columns below a triangle,
  // and is worked on in the upper triangle of the output.
  bool Cholesky(int64_t begin, int64_t end, int64_t block) const {
    const LinalgFunctions<T>& vectors = substitution_.vectors();
    for (int64_t k = begin; k < end; k += block) {
      const int64_t next = std::min(k + block, end);
      const LaneMatrices<T> leaf{{&m_(k, k)}, m_.row_stride, 1};
      if (!(block == kLeaf ? vectors.cholesky({1, next - k, panel_, leaf, leaf}) < 0
                           : Cholesky(k, next, kLeaf)))
        return false;
      ForEachStrip(k, next, end, [&](int64_t first, int64_t columns) {
        vectors.copy(m_.From(k, first), m_.From(first, k).Transposed(), next - k, columns);
        SolveBeside(k, next, {}, first, columns);
        vectors.copy(m_.From(first, k), m_.From(k, first).Transposed(), columns, next - k);
      });
      UpdateRest(k, next, end, end, true);
    }
    return true;
  }

  void Read(const Matrix& a) const {
    ForEachBand(0, n_, CopyTime(), [&](int64_t first, int64_t rows) {
      substitution_.vectors().copy(m_.From(first, 0), a.From(first, 0), rows, n_);
    });
  }

  // X = L^-1 X in some columns, where L is the diagonal block [k, next).
  void SolveBeside(int64_t k, int64_t next, TrianglePart part, int64_t first,
                   int64_t columns) const {
    substitution_.SolveBlock(m_.From(k, k), next - k, part, m_.From(k, first), columns,
                             substitution_.PackedAt(packed_, next - k, first - next));
  }

  // C = C - A X, where C ends at these rows and columns. With `lower`, only its lower triangle
  // matters.
  void UpdateRest(int64_t k, int64_t next, int64_t end_row, int64_t end_column, bool lower) const {
    const int64_t depth = next - k;
    const int64_t widest = kWidestStrip * (frozen::kProductDepth / depth);
    for (int64_t column = next; column < end_column; column += widest) {
      const int64_t width = std::min(widest, end_column - column);
      const int64_t top = lower ? column : next;
      const auto x = substitution_.PackedAt(packed_, depth, column - next);
      ForEachBand(top, end_row, ProductTime(end_row - top, width, depth),
                  [&](int64_t first, int64_t rows) {
                    const int64_t needed = RoundUp(first + rows - column, kColumnGrain);
                    substitution_.AddProduct(m_.From(first, column), m_.From(first, k), x, rows,
                                             lower ? std::min(width, needed) : width, depth);
                  });
    }
  }

  // Calls `work(first, columns)` for strips of the columns [next, end).
  template <class Work>
  void ForEachStrip(int64_t k, int64_t next, int64_t end, const Work& work) const {
    const int64_t grains = CeilDiv(end - next, kColumnGrain);
    if (grains == 0) return;
    const int64_t tasks = TasksFor(ProductTime(next - k, end - next, next - k), CeilDiv(grains, 4));
    context_.ParallelFor(tasks, [&](int64_t task, KernelContext&) {
      const int64_t last = std::min(end, next + grains * (task + 1) / tasks * kColumnGrain);
      for (int64_t first = next + grains * task / tasks * kColumnGrain; first < last;
           first += kWidestStrip)
        work(first, std::min(kWidestStrip, last - first));
    });
  }

  // Calls `work(first, rows)` for bands of the rows [begin, end). The tasks take turns, since the
  // bands of a triangle differ in length.
  template <class Work>
  void ForEachBand(int64_t begin, int64_t end, double nanoseconds, const Work& work) const {
    const int64_t tasks = TasksFor(nanoseconds, CeilDiv(end - begin, kLeaf));
    if (nanoseconds >= scheduling::kNanosecondsBetweenChecks) context_.Check();
    context_.ParallelFor(tasks, [&](int64_t task, KernelContext&) {
      for (int64_t first = begin + task * kLeaf; first < end; first += tasks * kLeaf)
        work(first, std::min(kLeaf, end - first));
    });
  }

  int64_t TasksFor(double nanoseconds, int64_t pieces) const {
    return shares_ ? context_.TasksFor(nanoseconds, pieces) : 1;
  }

  const Substitution<T>& substitution_;
  Matrix m_;
  int64_t n_;
  T* panel_;
  T* packed_;
  KernelContext& context_;
  bool shares_;
};

}  // namespace oarlock::cpu
