// Floats are summed for each index as a tree in a fixed order, and the sum is added to the table
// once: by tally_kernel.cc for narrow rows, and with the same bits by grouped_kernel.cc for wide
// ones. Everything else is combined with the table row by row, in order, by the kernel here.
#include "operators/cpu/scatter/scatter_kernel.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>
#include <functional>

#include "framework/program/frozen_costs.h"
#include "framework/program/scheduling_costs.h"
#include "operators/cpu/operands.h"
#include "operators/cpu/scatter/grouped_kernel.h"
#include "operators/cpu/scatter/scatter_parts.h"
#include "operators/cpu/scatter/tally_kernel.h"
#include "operators/cpu/simd/vector_library.h"

namespace oarlock::cpu {
namespace {

class CombineKernel final : public Kernel {
 public:
  // kCopy stands for assignment.
  CombineKernel(const PrimitiveCall& call, ElementwiseOp op) : call_(call), op_(op), parts_(call) {
    needs_ = parts_.needs();
    if (parts_.width() <= kNarrowRow || parts_.columns().rank() != 1) return;
    const DType dtype = call.output().dtype;
    const int64_t stride = parts_.columns().strides[0];
    const VectorFunction function = LibraryFor(call.isa).find({op, dtype, dtype});
    if (op == ElementwiseOp::kCopy) {
      step_ = {function, 0, false, {{{0, 0, 1}, {1, 0, stride}}}};
    } else if (stride == 1) {
      step_ = {function, 0, false, {{{0, 0, 1}, {0, 0, 1}, {1, 0, 1}}}};
    }
  }

  void Run(const Buffers& buffers, KernelContext& context) const override;

 private:
  void CombineVectors(const Buffers& buffers, const ScatterParts::Part& part) const {
    std::byte* const table = FirstByte(buffers, call_.output());
    std::byte* const rows = FirstByte(buffers, call_.inputs[2]);
    const int64_t item_size = ItemSize(call_.output().dtype);
    const int64_t width = parts_.width();
    parts_.ForEachRow(part, [&](int64_t index, int64_t offset) {
      const std::array pointers = {table + index * width * item_size, rows + offset * item_size};
      step_.function(step_, pointers.data(), 1, width);
    });
  }

  template <class T, class Combine>
  void CombineElements(const Buffers& buffers, const ScatterParts::Part& part,
                       Combine combine) const {
    T* const table = buffers.Get<T>(call_.output());
    const T* const rows = buffers.Get<T>(call_.inputs[2]);
    const int64_t width = parts_.width();
    const auto put = [=](int64_t to, int64_t from) {
      table[to] = static_cast<T>(combine(table[to], rows[from]));
    };
    if (width == 1) return parts_.ForEachRow(part, put);
    parts_.ForEachRow(part, [&](int64_t index, int64_t offset) {
      ForEachOffset(parts_.columns(), 0, width,
                    [=](int64_t j, int64_t column) { put(index * width + j, offset + column); });
    });
  }

  PrimitiveCall call_;
  ElementwiseOp op_;
  ScatterParts parts_;
  VectorStep step_;  // For a whole row, if it has a function.
};

// Inside the class, clang 19 would not instantiate CombineElements.
void CombineKernel::Run(const Buffers& buffers, KernelContext& context) const {
  parts_.Share(buffers.Get<int64_t>(call_.inputs[1]), context,
               [&](const ScatterParts::Part& part, std::byte*) {
                 if (step_.function != nullptr) return CombineVectors(buffers, part);
                 VisitDType(call_.output().dtype, [&]<class T>(T) {
                   const auto run = [&](auto combine) {
                     CombineElements<T>(buffers, part, combine);
                   };
                   using enum ElementwiseOp;
                   if (op_ == kCopy) run([](T, T b) { return b; });
                   if (op_ == kMultiply) run(std::multiplies());
                   if (op_ == kMaximum)
                     run([](T a, T b) { return std::isnan(a) ? a : a > b ? a : b; });
                   if (op_ == kMinimum)
                     run([](T a, T b) { return std::isnan(a) ? a : a < b ? a : b; });
                   if constexpr (std::is_integral_v<T>) {
                     if (op_ == kAdd) run(std::plus());
                   }
                 });
               });
}

// Many single integers for a small table, as in a histogram. Their sums are exact in any order, so
// each task counts its share of them in a table of its own.
class HistogramKernel final : public Kernel {
 public:
  static bool Takes(const PrimitiveCall& call) {
    constexpr int64_t kFewestTermsPerElement = 8;
    const int64_t count = call.inputs[1].size();
    return call.inputs[2].size() == count &&
           call.output().size() <=
               std::min(count / kFewestTermsPerElement, ScatterParts::kCachedElements);
  }

  explicit HistogramKernel(const PrimitiveCall& call)
      : call_(call), terms_(call.inputs[2].layout.Collapse(0, call.inputs[2].layout.rank())) {
    needs_.scratch_bytes = call.output().size() * int64_t{sizeof(int64_t)};
    needs_.nanoseconds =
        frozen::kReferenceElementNanoseconds * static_cast<double>(call.inputs[1].size());
    needs_.uses_threads = needs_.nanoseconds >= scheduling::kWorthSplittingNanoseconds;
  }

  void Run(const Buffers& buffers, KernelContext& context) const override {
    const int64_t* const indices = buffers.Get<int64_t>(call_.inputs[1]);
    const int64_t* const terms = buffers.Get<int64_t>(call_.inputs[2]);
    int64_t* const table = buffers.Get<int64_t>(call_.output());
    const uint64_t size = call_.output().size();
    const int64_t count = call_.inputs[1].size();
    const int64_t tasks = context.TasksFor(needs_.nanoseconds, context.threads);
    context.ParallelFor(tasks, [&](int64_t task, KernelContext& own) {
      int64_t* const sums = tasks == 1 ? table : reinterpret_cast<int64_t*>(own.scratch);
      if (tasks > 1) std::fill_n(sums, size, 0);
      ForEachOffset(terms_, count * task / tasks, count * (task + 1) / tasks,
                    [=](int64_t i, int64_t offset) {
                      if (static_cast<uint64_t>(indices[i]) < size)
                        sums[indices[i]] += terms[offset];
                    });
      for (uint64_t i = 0; tasks > 1 && i < size; ++i)
        std::atomic_ref(table[i]).fetch_add(sums[i], std::memory_order_relaxed);
    });
  }

 private:
  PrimitiveCall call_;
  Layout terms_;
};

bool CanScatter(const PrimitiveCall& call) {
  return call.inputs[1].layout.IsDense() && call.output().layout.IsDense();
}

}  // namespace

std::unique_ptr<Kernel> MakeScatterKernel(const PrimitiveCall& call) {
  if (!CanScatter(call)) return nullptr;
  const std::string& combine = call.attrs.String("combine");
  using enum ElementwiseOp;
  return std::make_unique<CombineKernel>(call, combine == "assign"     ? kCopy
                                               : combine == "multiply" ? kMultiply
                                               : combine == "maximum"  ? kMaximum
                                                                       : kMinimum);
}

std::unique_ptr<Kernel> MakeScatterAddKernel(const PrimitiveCall& call) {
  if (!CanScatter(call)) return nullptr;
  if (call.output().dtype == DType::kInt64 && HistogramKernel::Takes(call))
    return std::make_unique<HistogramKernel>(call);
  if (!IsFloat(call.output().dtype) || call.inputs[1].size() == 0)
    return std::make_unique<CombineKernel>(call, ElementwiseOp::kAdd);
  if (auto kernel = MakeTallyKernel(call)) return kernel;
  return MakeGroupedKernel(call);
}

}  // namespace oarlock::cpu
