// The vector code of linear systems, once for each instruction set. It works on leaves, of at most
// frozen::kLinalgLeaf rows or columns. Lanes hold different matrices, rows or columns, and never
// the terms of one sum, so the width of a vector changes no bit. No multiplication is fused, so
// that a row which is a rounded multiple of another cancels exactly.
#pragma once

#include <array>
#include <cstdint>

#include "framework/place.h"

namespace oarlock::cpu {

template <class T>
struct MatrixView {
  T* data;
  int64_t row_stride;
  int64_t column_stride = 1;

  T& operator()(int64_t i, int64_t j) const { return data[i * row_stride + j * column_stride]; }
  MatrixView From(int64_t i, int64_t j) const {
    return {data + i * row_stride + j * column_stride, row_stride, column_stride};
  }
  MatrixView Transposed() const { return {data, column_stride, row_stride}; }
  // With its `n` rows and columns in reverse order, which turns an upper triangle into a lower one.
  MatrixView Reversed(int64_t n) const {
    return {From(n - 1, n - 1).data, -row_stride, -column_stride};
  }
};

// The triangle of a square matrix that a substitution reads.
struct TrianglePart {
  bool upper = false;
  bool unit = false;  // The diagonal is not read, and counts as ones.
};

// How A X = B is solved: by a substitution with `first`, and for an LU factorization by another
// with `second`. A's transpose swaps the triangles, and moves the row exchanges from B to X.
struct SolvingSteps {
  TrianglePart first;
  TrianglePart second = {};
  bool factored = false;
  bool transpose = false;
};

// The row that step `k` of an LU factorization has exchanged with row k. It is within the matrix
// whatever the last column of the factors holds.
template <class T>
int64_t ExchangedRow(const MatrixView<T>& factors, int64_t n, int64_t k) {
  const T row = factors(k, n);
  return row >= 0 && row < static_cast<T>(n) ? static_cast<int64_t>(row) : k;
}

// One matrix for each lane.
template <class T>
struct LaneMatrices {
  std::array<T*, 64 / sizeof(T)> data;
  int64_t row_stride;
  int64_t column_stride;

  MatrixView<T> operator[](int64_t lane) const { return {data[lane], row_stride, column_stride}; }
};

template <class T>
struct SmallMatrices {
  int64_t count;  // At most LinalgFunctions::lanes.
  int64_t n;
  T* scratch;  // For n * (n + 1) vectors.
  LaneMatrices<T> a;
  LaneMatrices<T> out;
};

// Solves L X = B in place, for the lower triangle of `a`, and also writes -X as the right operand
// of a product, with which the rest of the system can be updated.
template <class T>
struct SubstitutionLeaf {
  MatrixView<T> a;
  int64_t n;
  bool unit;
  T* x;
  int64_t x_row_stride;
  int64_t columns;
  T* packed;
  int64_t packed_row_stride;
  int64_t panel_stride;
};

// The elements that LinalgFunctions::eliminate may overwrite after each column.
inline constexpr int64_t kPanelPadding = 64;

template <class T>
struct LinalgFunctions {
  int64_t lanes;
  // These three return the first matrix that is singular or not positive definite, or else -1.
  int64_t (*lu)(const SmallMatrices<T>&);
  int64_t (*cholesky)(const SmallMatrices<T>&);
  int64_t (*solve)(const SmallMatrices<T>&, const LaneMatrices<T>& b, int64_t columns,
                   const SolvingSteps&);

  void (*substitute)(const SubstitutionLeaf<T>&);
  // The LU factorization of a tall panel, whose columns are contiguous and `pitch` apart. It writes
  // the exchanged row for each column, and returns false if the panel is singular.
  bool (*eliminate)(T* panel, int64_t pitch, int64_t rows, int64_t columns, int64_t* exchanged);
  void (*copy)(MatrixView<T> to, MatrixView<T> from, int64_t rows, int64_t columns);
  void (*exchange)(T* a, T* b, int64_t count);
};

template <class T>
LinalgFunctions<T> LinalgFunctionsFor(Isa isa);

}  // namespace oarlock::cpu
