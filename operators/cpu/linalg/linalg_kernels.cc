#include "operators/cpu/linalg/linalg_kernels.h"

#include <algorithm>
#include <atomic>

#include "framework/program/frozen_costs.h"
#include "framework/program/scheduling_costs.h"
#include "operators/cpu/linalg/blocked.h"
#include "operators/tensor/index.h"

namespace oarlock::cpu {
namespace {

// With this many right sides, a small system fills the lanes with its own columns.
constexpr int64_t kColumnsWorthLanes = 8;

// An operand as a list of matrices.
template <class T>
class MatrixBatch {
 public:
  explicit MatrixBatch(const Operand& operand)
      : operand_(operand),
        batch_(operand.layout.Collapse(0, operand.layout.rank() - 2)),
        row_stride_(operand.layout.strides[operand.layout.rank() - 2]),
        column_stride_(operand.layout.strides.back()) {}

  MatrixView<T> At(const Buffers& buffers, int64_t index) const {
    return {buffers.Get<T>(operand_) + (index == 0 ? 0 : batch_.Locate(index)), row_stride_,
            column_stride_};
  }

  void Find(const Buffers& buffers, int64_t first, int64_t count, LaneMatrices<T>& found) const {
    for (int64_t lane = 0; lane < count; ++lane) found.data[lane] = At(buffers, first + lane).data;
    found.row_stride = row_stride_;
    found.column_stride = column_stride_;
  }

 private:
  Operand operand_;
  Layout batch_;
  int64_t row_stride_;
  int64_t column_stride_;
};

template <class T>
class LinalgKernel : public Kernel {
 protected:
  // What a task returns if none of its matrices has a flaw.
  static constexpr int64_t kSound = -1;

  LinalgKernel(const PrimitiveCall& call, const Operand& a, const char* flaw)
      : substitution_(call.isa),
        a_(a),
        out_(call.output()),
        n_(a.shape()[a.layout.rank() - 2]),
        count_(a.shape().Count(0, a.layout.rank() - 2)),
        shape_(a.shape()),
        attrs_(call.attrs),
        flaw_(flaw) {}

  void Estimate(double flops_each, int64_t elements_each) {
    needs_.flops = static_cast<double>(count_) * flops_each;
    needs_.nanoseconds =
        needs_.flops / frozen::kLinalgFlopsPerNanosecond + frozen::kProductCallNanoseconds +
        frozen::kLinalgElementNanoseconds * static_cast<double>(count_ * elements_each);
    needs_.uses_threads = needs_.nanoseconds >= scheduling::kWorthSplittingNanoseconds;
  }

  int64_t LanesScratchBytes() const {
    return n_ * (n_ + 1) * int64_t{sizeof(T)} * (count_ == 1 ? 1 : WidestLanes(sizeof(T)));
  }

  // Calls `work(item, context)` for each item, in parallel. It returns a flawed matrix, or kSound.
  // The error names the first such matrix, whichever task finishes first.
  template <class Work>
  void ForEachItem(KernelContext& context, int64_t items, const Work& work) const {
    const int64_t tasks = items == 1 ? 1 : context.TasksFor(needs_.nanoseconds, items);
    if (tasks == 1) {
      for (int64_t item = 0; item < items; ++item) Report(work(item, context));
      return;
    }
    std::atomic<int64_t> first = count_;
    context.ParallelFor(tasks, [&](int64_t task, KernelContext& own) {
      for (int64_t item = items * task / tasks; item < items * (task + 1) / tasks; ++item) {
        const int64_t flawed = work(item, own);
        if (flawed == kSound) continue;
        for (int64_t seen = first; flawed < seen && !first.compare_exchange_weak(seen, flawed);) {
        }
        return;
      }
    });
    if (first < count_) Report(first);
  }

  // Calls `work(matrices, first)` for as many matrices at a time as there are lanes.
  template <class Work>
  void AcrossLanes(const Buffers& buffers, KernelContext& context, const Work& work) const {
    const int64_t lanes = substitution_.vectors().lanes;
    const int64_t groups = count_ == 1 ? 1 : CeilDiv(count_, lanes);
    ForEachItem(context, groups, [&](int64_t group, KernelContext& own) {
      const int64_t first = group * lanes;
      SmallMatrices<T> matrices;
      matrices.count = std::min(lanes, count_ - first);
      matrices.n = n_;
      matrices.scratch = reinterpret_cast<T*>(own.scratch);
      a_.Find(buffers, first, matrices.count, matrices.a);
      out_.Find(buffers, first, matrices.count, matrices.out);
      const int64_t lane = work(matrices, first);
      return lane < 0 ? kSound : first + lane;
    });
  }

  void Report(int64_t flawed) const {
    if (flawed != kSound) FailOnMatrix(flawed, shape_, attrs_, flaw_);
  }

  Substitution<T> substitution_;
  MatrixBatch<T> a_;
  MatrixBatch<T> out_;
  int64_t n_;
  int64_t count_;

 private:
  Shape shape_;
  Attrs attrs_;
  const char* flaw_;
};

template <class T>
class FactorKernel final : public LinalgKernel<T> {
  using Base = LinalgKernel<T>;
  using Base::a_, Base::count_, Base::n_, Base::needs_, Base::out_, Base::substitution_;

 public:
  FactorKernel(const PrimitiveCall& call, bool is_lu)
      : Base(call, call.inputs[0], is_lu ? kSingular : kIndefinite), is_lu_(is_lu) {
    this->Estimate(static_cast<double>(n_ * n_) * static_cast<double>(n_) * (is_lu ? 2 : 1) / 3,
                   2 * n_ * n_);
    if (n_ <= frozen::kLinalgLeaf) {
      needs_.scratch_bytes = this->LanesScratchBytes();
    } else {
      needs_.workspace_bytes = Factorization<T>::MemoryBytes(n_);
      if (count_ > 1) needs_.scratch_bytes = needs_.workspace_bytes;
    }
  }

  void Run(const Buffers& buffers, KernelContext& context) const override {
    if (n_ <= frozen::kLinalgLeaf) {
      const auto factorize = is_lu_ ? substitution_.vectors().lu : substitution_.vectors().cholesky;
      this->AcrossLanes(buffers, context, [&](const SmallMatrices<T>& matrices, int64_t) {
        return factorize(matrices);
      });
    } else if (count_ > 1 && 2 * count_ > context.threads) {
      this->ForEachItem(context, count_, [&](int64_t index, KernelContext& own) {
        return Factorize(buffers, index, own, false);
      });
    } else {
      for (int64_t index = 0; index < count_; ++index)
        this->Report(Factorize(buffers, index, context, true));
    }
  }

 private:
  int64_t Factorize(const Buffers& buffers, int64_t index, KernelContext& context,
                    bool shares) const {
    const Factorization<T> factors(substitution_, out_.At(buffers, index), n_,
                                   shares ? context.workspace : context.scratch, context, shares);
    const MatrixView<T> a = a_.At(buffers, index);
    return (is_lu_ ? factors.Lu(a) : factors.Cholesky(a)) ? Base::kSound : index;
  }

  bool is_lu_;
};

// The last two inputs are the triangles and the right sides. Each task takes a strip of columns
// through the whole system, so the threads never wait for each other.
template <class T>
class SolveKernel final : public LinalgKernel<T> {
  using Base = LinalgKernel<T>;
  using Base::a_, Base::count_, Base::n_, Base::needs_, Base::out_, Base::substitution_;

 public:
  SolveKernel(const PrimitiveCall& call, SolvingSteps steps)
      : Base(call, call.inputs[call.inputs.size() - 2], kSingular),
        b_(call.inputs.back()),
        columns_(call.output().shape().back()),
        steps_(steps),
        across_lanes_(n_ <= frozen::kLinalgLeaf && columns_ < kColumnsWorthLanes) {
    this->Estimate(
        static_cast<double>(n_ * n_) * static_cast<double>(columns_) * (steps.factored ? 2 : 1),
        n_ * (n_ + 2 * columns_));
    needs_.scratch_bytes = across_lanes_
                               ? this->LanesScratchBytes()
                               : Substitution<T>::ScratchSize(n_, columns_) * int64_t{sizeof(T)};
  }

  void Run(const Buffers& buffers, KernelContext& context) const override {
    if (across_lanes_) {
      return this->AcrossLanes(buffers, context, [&](const auto& matrices, int64_t first) {
        LaneMatrices<T> b;
        b_.Find(buffers, first, matrices.count, b);
        return substitution_.vectors().solve(matrices, b, columns_, steps_);
      });
    }
    const int64_t grains = CeilDiv(columns_, kColumnGrain);
    const int64_t threads = needs_.uses_threads ? CeilDiv(context.threads, count_) : 1;
    const int64_t strips =
        std::min(grains, RoundUp(CeilDiv(columns_, Substitution<T>::kWidestStrip), threads));
    this->ForEachItem(context, count_ * strips, [&](int64_t item, KernelContext& own) {
      const int64_t index = item / strips;
      const int64_t first = grains * (item % strips) / strips * kColumnGrain;
      const int64_t end = std::min(columns_, grains * (item % strips + 1) / strips * kColumnGrain);
      return SolveStrip(a_.At(buffers, index), b_.At(buffers, index).From(0, first),
                        out_.At(buffers, index).From(0, first), end - first,
                        reinterpret_cast<T*>(own.scratch))
                 ? Base::kSound
                 : index;
    });
  }

 private:
  // Returns false if the system is singular.
  bool SolveStrip(const MatrixView<T>& factors, const MatrixView<T>& b, const MatrixView<T>& x,
                  int64_t columns, T* scratch) const {
    for (int64_t i = 0; (steps_.factored || !steps_.first.unit) && i < n_; ++i) {
      if (factors(i, i) == 0) return false;
    }
    const auto exchange = [&](int64_t i) {
      if (const int64_t other = ExchangedRow(factors, n_, i); other != i)
        substitution_.vectors().exchange(&x(i, 0), &x(other, 0), columns);
    };
    const MatrixView<T> a = steps_.transpose ? factors.Transposed() : factors;
    substitution_.vectors().copy(x, b, n_, columns);
    for (int64_t i = 0; steps_.factored && !steps_.transpose && i < n_; ++i) exchange(i);
    substitution_.Solve(a, n_, steps_.first, x, columns, scratch);
    if (!steps_.factored) return true;
    substitution_.Solve(a, n_, steps_.second, x, columns, scratch);
    for (int64_t i = n_ - 1; steps_.transpose && i >= 0; --i) exchange(i);
    return true;
  }

  MatrixBatch<T> b_;
  int64_t columns_;
  SolvingSteps steps_;
  bool across_lanes_;
};

template <template <class> class Typed, class Option>
std::unique_ptr<Kernel> MakeLinalgKernel(const PrimitiveCall& call, const Option& option) {
  if (!call.output().layout.IsDense()) return nullptr;
  return VisitFloat(call.output().dtype, [&]<class T>(T) -> std::unique_ptr<Kernel> {
    return std::make_unique<Typed<T>>(call, option);
  });
}

}  // namespace

std::unique_ptr<Kernel> MakeLuKernel(const PrimitiveCall& call) {
  if (call.attrs.Bool("any_matrix")) return nullptr;
  return MakeLinalgKernel<FactorKernel>(call, true);
}

std::unique_ptr<Kernel> MakeCholeskyKernel(const PrimitiveCall& call) {
  return MakeLinalgKernel<FactorKernel>(call, false);
}

std::unique_ptr<Kernel> MakeLuSolveKernel(const PrimitiveCall& call) {
  const bool transpose = call.attrs.Bool("transpose");
  return MakeLinalgKernel<SolveKernel>(call,
                                       SolvingSteps{.first = {.upper = false, .unit = !transpose},
                                                    .second = {.upper = true, .unit = transpose},
                                                    .factored = true,
                                                    .transpose = transpose});
}

std::unique_ptr<Kernel> MakeSubstituteKernel(const PrimitiveCall& call) {
  return MakeLinalgKernel<SolveKernel>(
      call, SolvingSteps{{call.attrs.Bool("upper"), call.attrs.Bool("unitriangular")}});
}

void FailOnMatrix(int64_t index, const Shape& shape, const Attrs& attrs, const char* flaw) {
  const Shape batch = shape.Sub(0, shape.rank() - 2);
  const int loops = static_cast<int>(attrs.Int("loops"));
  // One matrix that all steps share has no axis for them.
  const bool has_steps = loops <= batch.rank();
  const int64_t count = has_steps ? batch.Count(loops, batch.rank()) : 1;
  Fail(ErrorKind::kValue,
       count == 1 ? "the matrix" : Str("matrix ", index % count, " of the batch"), " is ", flaw,
       has_steps ? StepOf(index, batch, attrs) : "");
}

}  // namespace oarlock::cpu
