#include "operators/cpu/order/search_kernel.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <functional>

#include "framework/program/frozen_costs.h"
#include "framework/program/scheduling_costs.h"
#include "operators/checks.h"
#include "operators/cpu/operands.h"

namespace oarlock::cpu {
namespace {

// Binary searches without branches. Several run side by side, to hide the latency of their loads.
template <int kSearches, class T, class Before>
void Bisect(const T* sorted, int64_t size, const T* values, int64_t* places, Before before) {
  std::array<int64_t, kSearches> low = {};
  for (; size > 1; size -= size / 2) {
    const int64_t half = size / 2;
#pragma GCC unroll 8
    for (int j = 0; j < kSearches; ++j)
      low[j] += half & -int64_t{before(sorted[low[j] + half - 1], values[j])};
  }
  for (int j = 0; j < kSearches; ++j) places[j] = low[j] + before(sorted[low[j]], values[j]);
}

template <class T, class Before>
void FindPlaces(const T* sorted, int64_t size, const T* values, int64_t count, int64_t* places,
                Before before) {
  constexpr int kTogether = 8;
  int64_t i = 0;
  for (; i + kTogether <= count; i += kTogether)
    Bisect<kTogether>(sorted, size, values + i, places + i, before);
  for (; i < count; ++i) Bisect<1>(sorted, size, values + i, places + i, before);
  // NaN comes after every number, and is equal to itself.
  const auto is_before_nan = [&](T x, T) { return before(std::isnan(x), true); };
  for (i = 0; i < count; ++i) {
    if (std::isnan(values[i])) Bisect<1>(sorted, size, values + i, places + i, is_before_nan);
  }
}

class SearchKernel final : public Kernel {
 public:
  explicit SearchKernel(const PrimitiveCall& call)
      : call_(call), right_(call.attrs.Bool("right")), size_(call.inputs[0].shape().back()) {
    const int64_t steps = call.output().size() * static_cast<int>(std::bit_width<uint64_t>(size_));
    needs_.nanoseconds = frozen::kReferenceElementNanoseconds * static_cast<double>(steps);
    needs_.uses_threads = needs_.nanoseconds >= scheduling::kWorthSplittingNanoseconds;
  }

  void Run(const Buffers& buffers, KernelContext& context) const override {
    const int64_t count = call_.output().size();
    const int64_t per_row = count / (call_.inputs[0].size() / size_);
    ParallelRanges(context, needs_.nanoseconds, count, [&](int64_t begin, int64_t end, std::byte*) {
      while (begin < end) {
        const int64_t run = std::min(end - begin, per_row - begin % per_row);
        SearchRow(buffers, begin / per_row, begin, run);
        begin += run;
      }
    });
  }

 private:
  void SearchRow(const Buffers& buffers, int64_t row, int64_t first, int64_t count) const {
    VisitDType(call_.inputs[0].dtype, [&]<class T>(T) {
      if constexpr (IsAccepted(DTypeOf<T>(), Accepts::kNumbers)) {
        const T* const sorted = buffers.Get<T>(call_.inputs[0]) + row * size_;
        const T* const values = buffers.Get<T>(call_.inputs[1]) + first;
        int64_t* const places = buffers.Get<int64_t>(call_.output()) + first;
        if (right_) return FindPlaces(sorted, size_, values, count, places, std::less_equal());
        FindPlaces(sorted, size_, values, count, places, std::less());
      }
    });
  }

  PrimitiveCall call_;
  bool right_;
  int64_t size_;
};

}  // namespace

std::unique_ptr<Kernel> MakeSearchKernel(const PrimitiveCall& call) {
  return std::make_unique<SearchKernel>(call);
}

}  // namespace oarlock::cpu
