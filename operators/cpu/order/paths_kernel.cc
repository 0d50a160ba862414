// Going forward, it keeps only each step's best scores, which vectorises over the tags. Going back,
// it finds the tag before the chosen one from those scores.
#include "operators/cpu/order/paths_kernel.h"

#include <algorithm>
#include <array>
#include <vector>

#include "framework/program/frozen_costs.h"
#include "framework/program/scheduling_costs.h"
#include "operators/cpu/operands.h"

namespace oarlock::cpu {
namespace {

template <class T>
class PathDecoder {
 public:
  PathDecoder(const T* transitions, int64_t time, int64_t tags)
      : tags_(tags),
        width_(CeilDiv(tags, kTogether) * kTogether),
        transitions_(tags * width_),
        scores_(time * tags) {
    for (int64_t from = 0; from < tags; ++from)
      std::copy_n(transitions + from * tags, tags, &transitions_[from * width_]);
  }

  // Writes the best path of one row, and returns its score.
  T Decode(const T* potentials, int64_t length, int64_t* path) {
    std::copy_n(potentials, tags_, scores_.data());
    for (int64_t step = 1; step < length; ++step)
      Advance(&scores_[(step - 1) * tags_], potentials + step * tags_, &scores_[step * tags_]);
    const T* const last = &scores_[std::max<int64_t>(length - 1, 0) * tags_];
    int64_t tag = BestTag([&](int64_t each) { return last[each]; });
    const T score = last[tag];
    for (int64_t step = length - 1; step >= 0; --step) {
      path[step] = tag;
      if (step == 0) break;
      const T* const before = &scores_[(step - 1) * tags_];
      tag = BestTag([&](int64_t from) { return before[from] + transitions_[from * width_ + tag]; });
    }
    return score;
  }

 private:
  static constexpr int64_t kTogether = 8;

  // A NaN wins, and a tie goes to the first. It has no branch.
  static bool Wins(T score, T best) { return !(score <= best) & (best == best); }

  void Advance(const T* before, const T* potentials, T* after) const {
    for (int64_t first = 0; first < tags_; first += kTogether) {
      std::array<T, kTogether> best;
      for (int j = 0; j < kTogether; ++j) best[j] = before[0] + transitions_[first + j];
      for (int64_t from = 1; from < tags_; ++from) {
        for (int j = 0; j < kTogether; ++j) {
          const T score = before[from] + transitions_[from * width_ + first + j];
          best[j] = Wins(score, best[j]) ? score : best[j];
        }
      }
      for (int64_t to = first; to < std::min(first + kTogether, tags_); ++to)
        after[to] = best[to - first] + potentials[to];
    }
  }

  template <class Score>
  int64_t BestTag(const Score& score) const {
    int64_t best = 0;
    for (int64_t tag = 1; tag < tags_; ++tag) best = Wins(score(tag), score(best)) ? tag : best;
    return best;
  }

  int64_t tags_;
  int64_t width_;  // Of a row of `transitions_`, which is padded.
  std::vector<T> transitions_;
  std::vector<T> scores_;  // For each step and tag, that of the best path that ends there.
};

template <class T>
class PathsKernel final : public Kernel {
 public:
  explicit PathsKernel(const PrimitiveCall& call) : call_(call) {
    const int64_t sums = call.inputs[0].size() * call.inputs[0].shape()[2];
    needs_.nanoseconds = frozen::kReferenceElementNanoseconds * static_cast<double>(sums);
    needs_.uses_threads = needs_.nanoseconds >= scheduling::kWorthSplittingNanoseconds;
  }

  void Run(const Buffers& buffers, KernelContext& context) const override {
    const int64_t rows = call_.inputs[0].shape()[0];
    const int64_t time = call_.inputs[0].shape()[1];
    const int64_t tags = call_.inputs[0].shape()[2];
    ParallelRanges(context, needs_.nanoseconds, rows, [&](int64_t begin, int64_t end, std::byte*) {
      PathDecoder<T> decoder(buffers.Get<T>(call_.inputs[1]), time, tags);
      for (int64_t row = begin; row < end; ++row) {
        const int64_t length = buffers.Get<int64_t>(call_.inputs[2])[row];
        int64_t* const path = buffers.Get<int64_t>(call_.outputs[1]) + row * time;
        std::fill_n(path, time, 0);
        buffers.Get<T>(call_.outputs[0])[row] =
            decoder.Decode(buffers.Get<T>(call_.inputs[0]) + row * time * tags,
                           std::clamp<int64_t>(length, 0, time), path);
      }
    });
  }

 private:
  PrimitiveCall call_;
};

}  // namespace

std::unique_ptr<Kernel> MakePathsKernel(const PrimitiveCall& call) {
  if (call.inputs[0].size() == 0) return nullptr;
  if (call.inputs[0].dtype == DType::kFloat32) return std::make_unique<PathsKernel<float>>(call);
  return std::make_unique<PathsKernel<double>>(call);
}

}  // namespace oarlock::cpu
