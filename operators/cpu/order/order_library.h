// The precompiled vector code of the kernels that sort, search, scan and check. No result depends
// on the width of a vector: a lane only ever holds a line of its own, or an exact result.
#pragma once

#include <cstddef>
#include <cstdint>

#include "framework/dtype.h"
#include "framework/place.h"
#include "operators/cpu/order/order_key.h"

namespace oarlock::cpu {

// Some lines along an axis of a dense array. Element i of line j is at i * step + j * spacing, and
// one of the two strides is 1.
struct Lines {
  static constexpr int64_t kMostColumns = 512;  // The limit on `count`, unless `step` is 1.

  int64_t count;
  int64_t length;
  int64_t step;
  int64_t spacing;
};

// What runs along a line of terms a, with factors b. Floats are accumulated as float64.
enum class Recurrence : uint8_t {
  kSum,            // y[i] = a[i] + y[i - 1]
  kLinear,         // y[i] = a[i] + b[i] y[i - 1]
  kReverseSum,     // y[i] = a[i] + y[i + 1]
  kReverseLinear,  // y[i] = a[i] + b[i + 1] y[i + 1]; see reverse_scan in math/scan.cc
  kProduct,        // One y for each line: the product of all a.
  kOtherProducts,  // y[i] is the product of all a except a[i].
};

struct KeyRange {
  int64_t least;
  int64_t greatest;
};

struct Filtered {
  int64_t below;
  int64_t kept;
};

// How many elements past those that it keeps `filter` may overwrite.
inline constexpr int64_t kFilterPadding = 8;

// The functions for one type of element.
struct OrderFunctions {
  KeyRange (*key_range)(const std::byte* x, int64_t count);
  // Packs the elements [begin, end) of a row into the same positions of `packed`.
  void (*pack)(const std::byte* row, int64_t begin, int64_t end, Packing packing, double* packed);
  // The first position of each line's greatest key. A line has fewer than 2^31 elements.
  void (*argmax)(const std::byte* x, const Lines& lines, int64_t* positions);
  void (*recur)(Recurrence, const std::byte* a, const std::byte* b, const Lines&, std::byte* y);
  // Writes the numbers [begin, end) into the same positions of `out`.
  void (*iota)(int64_t begin, int64_t end, std::byte* out);
  bool (*all_finite)(const std::byte* x, int64_t count);

  // The others are the same for every type.

  void (*sort)(double* packed, int64_t count);
  // Copies the elements in [low, high) in order, and counts those below `low`.
  Filtered (*filter)(const double* from, int64_t count, double low, double high, double* to);
  // Whether all are in [0, end).
  bool (*all_below)(const int64_t* indices, int64_t count, int64_t end);
  int64_t (*count_true)(const uint8_t* flags, int64_t count);
};

OrderFunctions OrderFunctionsFor(Isa isa, DType dtype);

}  // namespace oarlock::cpu
