// The Builder behind Lower. lower.cc has its walk over ops and its stages, and lower_blocks.cc the
// ops with blocks and the repeated layers.
#pragma once

#include <exception>
#include <memory>
#include <numeric>
#include <span>
#include <unordered_map>
#include <vector>

#include "executor/compiler/lowering/bindings.h"
#include "executor/compiler/lowering/call_types.h"
#include "executor/compiler/lowering/lower.h"
#include "executor/compiler/simplify/simplifier.h"

namespace oarlock {

class Lowerer final : public Simplifier {
 public:
  Lowerer(Graph& graph, const LowerRequest& request);

  void LowerProgram();
  void LowerClosure(const Closure& closure);
  // `whole` owns the graph.
  Stage LastStage(std::unique_ptr<Graph> whole);

  // Carries what LowerRequest::run_stage throws past the handlers that blame an op.
  struct StageFailed {
    std::exception_ptr failure;
  };

 private:
  // Thrown when a block of a `cond` or a `while` needs a data-dependent size. The block then cannot
  // be a region, and the op becomes a DynamicCall. A layer is then lowered where it stands.
  struct DynamicBlock {
    const Op* cause;
  };
  struct LoweredBlock {
    Region* region;
    int end_time;
  };
  // A repeated layer, lowered for arguments like `arguments`.
  struct Layer {
    GraphValues arguments;
    std::shared_ptr<Graph> graph =
        nullptr;                         // Null if such layers must be lowered where they stand.
    std::vector<size_t> passed = {};     // The arguments that are the graph's params.
    std::vector<Tensor> constants = {};  // For each result: no tensor if the graph computes it.
  };
  struct HashInts {
    size_t operator()(const Ints& numbers) const {
      return std::accumulate(numbers.begin(), numbers.end(), size_t{0}, CombineHash);
    }
  };
  using Steps = std::span<const ProgramAnalysis::Step>;

  // Runs `work`, and reports its failure as that of the op, with the sizes of this run.
  template <class Work>
  void For(const Op& op, const Values& inputs, const Work& work) {
    source = &op;
    // A gradient writes forward ops out again only to refer to their inner values, so backward ops
    // reuse equal nodes even where nothing else is simplified.
    reuse = graph().simplified || op.role == Role::kBackward;
    try {
      work();
    } catch (const Error& reason) {
      std::vector<TensorType> types;
      for (const Value input : inputs) types.push_back(input.info());
      throw Blame(reason, op, types);
    }
  }

  GraphValue* AddInput(const Var& var, const Shape& shape);
  void Bind(const Var& var, GraphValue* value);
  GraphValue* ConstantOf(int var);
  GraphValue* Read(const Var& var, const Block& block);
  void LowerSteps(const Block& block, Steps steps);
  void LowerOps(const Block& block) { LowerSteps(block, analysis_.StepsOf(block)); }
  void LowerStep(const ProgramAnalysis::Step& step, const Block& block);
  void LowerOp(const Op& op, const Block& block);
  void CheckFinite(Value value, const Var& var, const Values& inputs);
  Values AppendNode(Node node, const Types& outputs);

  Value ResolveSizes(const OpDef& def, Values& inputs, const Attrs& attrs) override;
  Value Folded(Value value);
  Value Folded(GraphValue* value, int& budget);
  Value KnownSizes(Value sizes);
  GraphValues LiveValues();

  void LowerLoop(const Op& op, const Values& inputs);
  BlockOutcome LowerBlock(const Closure& closure, std::span<GraphValue* const> arguments,
                          Region& into);
  bool LowerChosenBranch(const Op& op, const Values& inputs);
  void LowerCall(const Op& op, const Values& inputs, const Block& block);
  Values AppendBranch(Node branch, Types types);
  Values ReadStored(const Op& op, Node call);
  bool LowerLayer(const LayerCall& call, const Block& block);
  void BuildLayer(Layer& layer, const LayerCall& call, const Block& block) const;

  const LowerRequest& request_;
  const ProgramAnalysis& analysis_;
  const Specialization& spec_;
  Bindings bindings_;
  GraphValues constants_;  // Those of the analysis that have been read.
  // The constants that ops on sizes have given, by their form and their inputs.
  BumpAllocator allocator_;
  std::pmr::unordered_map<Ints, GraphValue*, HashInts> size_results_{&allocator_};
  std::unordered_map<const Var*, GraphValue*> first_values_;  // Those that a run starts with.
  std::unordered_map<const Block*, LoweredBlock> lowered_;
  std::unordered_map<const Op*, std::vector<Layer>> layers_;  // By LayerCall::kind.
  int open_blocks_ = 0;  // The closed regions, other than the root, that are being lowered.
  bool is_replay_ = false;
  const Op* unbounded_ = nullptr;

  StageCutter stages_;
  std::unordered_map<const GraphValue*, Value> known_sizes_;
  // The op of the root region that is being lowered, and the number of nodes that came before it.
  int position_ = 0;
  size_t nodes_before_op_ = 0;
  std::vector<int> live_vars_;  // Of the bindings before `live_time_`.
  int live_time_ = 0;
};

}  // namespace oarlock
