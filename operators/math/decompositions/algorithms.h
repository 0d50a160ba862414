// Orthogonal decompositions of one matrix, in float64, with the same bits on every machine.
//
// Each reads a column-major m x n matrix from the start of `memory`, and may overwrite all of it.
// The matrix must be finite, with its largest element near 1, so that no square overflows. Results
// are row-major, and packed as the primitives in primitives.cc describe.
#pragma once

#include <cstdint>

namespace oarlock::decompositions {

struct Problem {
  int64_t m;
  int64_t n;
  int64_t k;       // The number of vectors to compute, which is the width of the result.
  double* memory;  // Of MemorySize elements.
  double* result;
};

constexpr int64_t MemorySize(int64_t m, int64_t n, int64_t k) {
  return 2 * m * n + (m + n) * (k + 5);
}

// They return false if the iteration has not converged.
bool Qr(const Problem& problem);
bool Eigh(const Problem& problem);
bool Svd(const Problem& problem);

}  // namespace oarlock::decompositions
