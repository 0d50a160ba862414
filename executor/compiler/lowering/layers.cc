// Each op becomes a token, and a stack of layers shows as a periodic run of tokens. The periods
// worth trying are the most common distances between equal windows of tokens. A run is then cut
// into layers where the fewest tensors cross, and layers whose dataflow is the same are equal.
#include "executor/compiler/lowering/layers.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <span>
#include <unordered_map>
#include <utility>

#include "executor/compiler/lowering/analysis.h"
#include "framework/program/handles.h"

namespace oarlock {
namespace {

// A call would cost a shorter layer more in lost fusion than it saves in compiling.
constexpr size_t kShortestLayer = 24;
constexpr size_t kFewestLayers = 3;
constexpr size_t kTokensInWindow = 16;
constexpr size_t kPeriodsTried = 8;

class LayerFinder {
 public:
  LayerFinder(const ProgramAnalysis& analysis, const Block& block)
      : analysis_(analysis), steps_(analysis.StepsOf(block)), taken_(steps_.size()) {
    for (size_t index = 0; index < steps_.size(); ++index) tokens_.push_back(TokenAt(index));
    CountCrossings();
  }

  std::vector<LayerCall> Run() {
    std::vector<Stack> stacks;
    for (const size_t period : LikelyPeriods()) FindStacks(period, stacks);
    std::ranges::stable_sort(stacks, std::greater(), &Stack::repeated);
    for (const Stack& stack : stacks) {
      const auto begin = taken_.begin() + static_cast<int64_t>(stack.begin);
      const auto end = taken_.begin() + static_cast<int64_t>(stack.end);
      if (std::find(begin, end, true) != end) continue;
      std::fill(begin, end, true);
      AddLayers(stack);
    }
    return std::move(layers_);
  }

 private:
  // The steps [begin, end), whose tokens repeat with this period.
  struct Stack {
    size_t begin;
    size_t end;
    size_t period;

    size_t repeated() const { return end - begin - period; }
  };

  bool CanBeInLayer(const Op& op) const {
    return op.body == nullptr && op.blocks.empty() && op.role == Role::kForward &&
           !op.def->Is(kHasEffects) && std::ranges::all_of(op.outputs, [&](const Var* output) {
             return analysis_.IsSingleAssignment(*output);
           });
  }

  size_t TokenAt(size_t index) const {
    const Op& op = *steps_[index].op;
    if (!CanBeInLayer(op)) return index;  // It equals no other token.
    size_t token = CombineHash(std::hash<std::string>()(op.def->name), op.attrs.Hash());
    for (const Var* input : op.inputs) {
      token = CombineHash(token, input->rank());
      const Tensor* constant = analysis_.ConstantOf(*input);
      if (constant == nullptr) continue;
      token = CombineHash(
          token, IsCompiledIn(constant->type()) ? Attrs{{"", *constant}}.Hash() : constant->size());
    }
    return token;
  }

  // Prices a cut before each step by the float tensors that cross it, each of which must be written
  // to memory. A sum is the cheapest, since a residual layer ends with one, and so does its fusion.
  void CountCrossings() {
    crossings_.assign(steps_.size() + 2, 0);
    std::unordered_map<const Var*, size_t> last_read;
    for (size_t index = 0; index < steps_.size(); ++index) {
      for (const Var* input : steps_[index].op->inputs) last_read[input] = index;
    }
    for (size_t index = 0; index < steps_.size(); ++index) {
      const Op& op = *steps_[index].op;
      for (const Var* output : op.outputs) {
        const auto read = last_read.find(output);
        if (!IsFloat(output->dtype) || read == last_read.end() || read->second <= index) continue;
        const int64_t cost = op.def == ops::kAdd ? 2 : 3;
        crossings_[index + 1] += cost;
        crossings_[read->second + 1] -= cost;
      }
    }
    std::partial_sum(crossings_.begin(), crossings_.end(), crossings_.begin());
  }

  std::vector<size_t> LikelyPeriods() const {
    std::unordered_map<size_t, size_t> last_seen;
    std::map<size_t, int64_t> votes;
    for (size_t index = 0; index + kTokensInWindow <= tokens_.size(); ++index) {
      const auto window = std::span(tokens_).subspan(index, kTokensInWindow);
      const auto entry =
          last_seen
              .try_emplace(std::accumulate(window.begin(), window.end(), size_t{0}, CombineHash),
                           index)
              .first;
      const size_t distance = index - std::exchange(entry->second, index);
      if (distance >= kShortestLayer) ++votes[distance];
    }
    std::vector<size_t> periods;
    periods.reserve(votes.size());
    for (const auto& [period, count] : votes) periods.push_back(period);
    std::ranges::stable_sort(periods, std::greater(), [&](size_t period) { return votes[period]; });
    periods.resize(std::min(periods.size(), kPeriodsTried));
    return periods;
  }

  void FindStacks(size_t period, std::vector<Stack>& stacks) const {
    for (size_t begin = 0, end = 0; end + period <= tokens_.size(); ++end) {
      if (end + period < tokens_.size() && tokens_[end] == tokens_[end + period]) continue;
      if (end + period - begin >= kFewestLayers * period)
        stacks.push_back({begin, end + period, period});
      begin = end + 1;
    }
  }

  // The first step of the first layer. Of the cheapest cuts, the earliest leaves the most layers.
  size_t FirstCut(const Stack& stack) const {
    const auto second = crossings_.begin() + static_cast<int64_t>(stack.begin + stack.period);
    const auto cheapest = std::min_element(second, second + static_cast<int64_t>(stack.period));
    return stack.begin + (cheapest - second);
  }

  // Fills in the call's arguments, and returns its dataflow: for each input, the number of the
  // output that it is, or the complement of the number of the argument.
  Ints TraceDataflow(LayerCall& call, std::vector<const Var*>& outputs) const {
    std::unordered_map<const Var*, int64_t> numbers;
    Ints dataflow;
    for (const auto& step : std::span(steps_).subspan(call.first, call.count)) {
      for (const Var* input : step.op->inputs) {
        const auto [entry, added] = numbers.try_emplace(input, ~std::ssize(call.arguments));
        if (added) call.arguments.push_back(input);
        dataflow.push_back(entry->second);
      }
      for (const Var* output : step.op->outputs) {
        numbers[output] = std::ssize(outputs);
        outputs.push_back(output);
      }
    }
    return dataflow;
  }

  // Moves the weights out of the call's arguments, and adds their places and types to `signature`.
  void SeparateWeights(LayerCall& call, Ints& signature) const {
    auto values = std::make_shared<std::vector<Tensor>>();
    for (const Var* argument : std::exchange(call.arguments, {})) {
      const Tensor* const constant = analysis_.ConstantOf(*argument);
      const bool is_weight = constant != nullptr && !IsCompiledIn(constant->type());
      (is_weight ? call.weights : call.arguments).push_back(argument);
      signature.push_back(is_weight ? constant->shape().rank() : -1);
      if (!is_weight) continue;
      values->push_back(*constant);
      signature.push_back(static_cast<int64_t>(constant->dtype()));
      signature.insert(signature.end(), constant->shape().begin(), constant->shape().end());
    }
    call.weight_values = std::move(values);
  }

  // Equal tokens are only equal hashes.
  bool HaveSameOps(const LayerCall& a, const LayerCall& b) const {
    for (size_t i = 0; i < a.count; ++i) {
      const Op& x = *steps_[a.first + i].op;
      const Op& y = *steps_[b.first + i].op;
      if (x.def != y.def || x.attrs != y.attrs || x.inputs.size() != y.inputs.size() ||
          x.outputs.size() != y.outputs.size() || x.flushes != y.flushes)
        return false;
    }
    return true;
  }

  void AddLayers(const Stack& stack) {
    struct Member {
      LayerCall call;
      std::vector<const Var*> outputs = {};
    };
    std::map<Ints, std::vector<Member>> kinds;
    for (size_t first = FirstCut(stack); first + stack.period <= stack.end; first += stack.period) {
      Member member{{first, stack.period, nullptr}};
      Ints signature = TraceDataflow(member.call, member.outputs);
      SeparateWeights(member.call, signature);
      std::vector<Member>& equal = kinds[signature];
      if (equal.empty() || HaveSameOps(equal.front().call, member.call))
        equal.push_back(std::move(member));
    }
    for (auto& [signature, equal] : kinds) {
      if (equal.size() < 2) continue;
      for (size_t i = 0; i < equal.front().outputs.size(); ++i) {
        const auto is_result = [&](const Member& member) {
          const int last = steps_[member.call.first + stack.period - 1].position;
          return analysis_.IsMentioned(*member.outputs[i], last + 1);
        };
        if (std::ranges::none_of(equal, is_result)) continue;
        for (Member& member : equal) member.call.results.push_back(member.outputs[i]);
      }
      const Op* const kind = steps_[equal.front().call.first].op;
      for (Member& member : equal) layers_.emplace_back(std::move(member.call)).kind = kind;
    }
  }

  const ProgramAnalysis& analysis_;
  const std::vector<ProgramAnalysis::Step>& steps_;
  std::vector<size_t> tokens_;
  std::vector<int64_t> crossings_;
  std::vector<bool> taken_;
  std::vector<LayerCall> layers_;
};

}  // namespace

std::vector<LayerCall> FindLayers(const ProgramAnalysis& analysis, const Block& block) {
  if (analysis.StepsOf(block).size() < kFewestLayers * kShortestLayer) return {};
  return LayerFinder(analysis, block).Run();
}

}  // namespace oarlock
