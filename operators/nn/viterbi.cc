// Viterbi decoding: the sequence of tags with the highest score, as a linear-chain CRF predicts it.
//
// Both ops take (potentials [batch, time, tags], transitions [from, to], lengths [batch]), and give
// (scores [batch], paths [batch, time]). A path's score is the sum of its potentials and its
// transitions. Past a row's length, its path is 0. As in Paddle, a row of length 0 still scores its
// first step.
#include <algorithm>
#include <cmath>
#include <vector>

#include "framework/registry.h"
#include "operators/checks.h"
#include "operators/cpu/order/paths_kernel.h"
#include "operators/ops.h"
#include "operators/reference.h"

namespace oarlock {
namespace {

std::vector<ValueInfo> BestPathsTypes(Inputs in, const Attrs&) {
  const DType dtype = CommonType(Values{in[0], in[1]}, Accepts::kFloats);
  RequireType(in[2].dtype() == DType::kInt64, "the lengths must be int64");
  const Shape shape = in[0].shape();
  Require(shape.rank() == 3 && shape[1] != 0 && shape[2] != 0,
          "the potentials must be [batch, time, tags], with at least one step and one tag");
  Require(Compatible(in[1].shape(), Shape{shape[2], shape[2]}),
          "the transitions must be [tags, tags]");
  Require(Compatible(in[2].shape(), Shape{shape[0]}), "there must be one length for each row");
  return {{{dtype, {shape[0]}}}, {{DType::kInt64, {shape[0], shape[1]}}}};
}

// As in argmax, a NaN wins, and a tie goes to the first.
template <class T>
bool Outscores(T score, T best) {
  return score > best || (std::isnan(score) && !std::isnan(best));
}

// Writes the best path of one row, and returns its score.
template <class T>
T DecodeRow(const T* potentials, const T* transitions, int64_t length, int64_t tags,
            int64_t* path) {
  std::vector<T> scores(potentials, potentials + tags);  // Of the best path that ends in each tag.
  std::vector<T> best(tags);
  std::vector<int64_t> previous(length * tags);  // The tag before that one, at each step.
  for (int64_t step = 1; step < length; ++step) {
    for (int64_t from = 0; from < tags; ++from) {
      for (int64_t to = 0; to < tags; ++to) {
        const T score = scores[from] + transitions[from * tags + to];
        if (from > 0 && !Outscores(score, best[to])) continue;
        best[to] = score;
        previous[step * tags + to] = from;
      }
    }
    for (int64_t to = 0; to < tags; ++to) scores[to] = best[to] + potentials[step * tags + to];
  }
  const auto last = std::ranges::max_element(scores, [](T a, T b) { return Outscores(b, a); });
  for (int64_t step = length - 1, tag = last - scores.begin(); step >= 0; --step) {
    path[step] = tag;
    tag = previous[step * tags + tag];
  }
  return *last;
}

void BestPathsReference(Arrays in, Arrays out, const Attrs&) {
  const int64_t time = (*in[0].shape)[1];
  const int64_t tags = (*in[0].shape)[2];
  AsVector<int64_t>(out[1]) = 0;
  const auto decode = [&]<class T>(T) {
    for (int64_t row = 0; row < out[0].size; ++row) {
      const int64_t length = std::clamp<int64_t>(in[2].data<int64_t>()[row], 0, time);
      out[0].data<T>()[row] = DecodeRow(in[0].data<T>() + row * time * tags, in[1].data<T>(),
                                        length, tags, out[1].data<int64_t>() + row * time);
    }
  };
  in[0].dtype == DType::kFloat32 ? decode(float{}) : decode(double{});
}

const Registered kBestPaths = Primitive("best_paths", BestPathsTypes)
                                  .Arity(3)
                                  .Traits(kDenseInputs)
                                  .Reference(BestPathsReference)
                                  .Kernel(Device::kCpu, cpu::MakePathsKernel)
                                  .NoGradient();

// Checks the lengths, and cuts the paths to the longest. With "include_bos_eos_tag", the last row
// of the transitions is added at a row's first step, and the row before that at its last step.
Values ViterbiDecode(Inputs in, const Attrs& attrs) {
  Check(in[2].dtype(), Accepts::kIntegers);
  Value potentials = in[0];
  const Value transitions = in[1];
  Value lengths = Cast(in[2], DType::kInt64);
  BestPathsTypes(Values{potentials, transitions, lengths}, attrs);
  const Value longest = Max(Concat({lengths, Full(lengths, {1}, 0)}, 0));
  const Size time = SizeOf(potentials, 1);
  lengths = Call("check_index", {lengths, time.In(lengths.builder())},
                 {{"what", "length"}, {"inclusive", true}});
  if (attrs.Bool("include_bos_eos_tag")) {
    Require(potentials.shape()[2] != 1, "include_bos_eos_tag needs at least two tags");
    const Value steps = Unsqueeze(Iota(lengths, time), {1});
    potentials =
        potentials + Where(Equal(steps, 0), Slice(transitions, 0, -1, kEnd), 0) +
        Where(Equal(steps + 1, Unsqueeze(lengths, {1, 2})), Slice(transitions, 0, -2, -1), 0);
  }
  const Values best = CallMany("best_paths", {potentials, transitions, lengths});
  return {best[0], Slice(best[1], 1, 0, Size(longest))};
}

const Registered kViterbiDecode = Composite("viterbi_decode", ViterbiDecode)
                                      .Arity(3)
                                      .Attr("include_bos_eos_tag", true)
                                      .NoGradient();

}  // namespace
}  // namespace oarlock
