// The `cond` op runs one of several blocks. Its one input is either a bool, where true selects the
// first block, or an index, where an index out of range selects the last. The blocks have no
// params.
//
// Its gradient is another `cond`, each of whose blocks recomputes its forward block and then
// backpropagates through it. So no forward value is kept for the gradient, and the gradient can be
// differentiated again.
#include <algorithm>
#include <utility>

#include "framework/passes/backward.h"
#include "framework/passes/replay.h"
#include "operators/control_flow/blocks.h"
#include "operators/control_flow/flow.h"

namespace oarlock {
namespace {

std::vector<ValueInfo> CondTypes(const Op& op) {
  const Var& selector = *op.inputs[0];
  RequireType(
      selector.rank() == 0 && (selector.dtype == DType::kBool || selector.dtype == DType::kInt64),
      "it chooses by bool[] or int64[]");
  std::vector<ValueInfo> types;
  for (const Var* result : op.blocks.front()->results) types.push_back({TensorType(*result)});
  for (const Block* block : op.blocks) {
    Require(block->params.empty(), "a branch has no params");
    Require(block->results.size() == types.size(), "one branch gives ", types.size(),
            " results and another ", block->results.size());
    for (size_t i = 0; i < types.size(); ++i) {
      const TensorType& other = *block->results[i];
      ValueInfo& type = types[i];
      if (type.dtype != other.dtype || type.rank() != other.rank()) {
        Fail(type.dtype == other.dtype ? ErrorKind::kValue : ErrorKind::kType, "result ", i, " is ",
             TensorType(type), " in one branch and ", other, " in another");
      }
      for (int axis = 0; axis < type.rank(); ++axis) {
        if (type.shape[axis] != other.shape[axis]) type.shape[axis] = kUnknownSize;
      }
    }
  }
  return types;
}

Values CondGradient(const Forward& op, Inputs dy) {
  Program& program = ProgramOf(op.input());
  std::vector<int> inputs;
  std::vector<Var*> sources;
  for (int input = 1; input < std::ssize(op.inputs()); ++input) {
    if (!op.Wants(input)) continue;
    inputs.push_back(input);
    sources.push_back(&VarOf(op.input(input)));
  }

  std::vector<Block*> blocks;
  std::vector<Values> found;
  for (const Block* forward : op.op().blocks) {
    blocks.push_back(&BuildBranch(program, [&] {
      const std::vector<Var*> results = ReplayBlock(*forward, ValuesRead(op));
      std::vector<std::pair<Var*, Value>> seeds;
      for (size_t i = 0; i < results.size(); ++i) seeds.emplace_back(results[i], dy[i]);
      found.push_back(DifferentiateBlock(*program.cursor().block, seeds, sources));
    }));
  }

  // If any branch has a gradient for an input, the other branches return zeros for it.
  std::vector<int> reached;
  std::vector<Values> results(blocks.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (std::ranges::none_of(found, [&](const Values& dx) { return static_cast<bool>(dx[i]); }))
      continue;
    reached.push_back(inputs[i]);
    for (size_t branch = 0; branch < blocks.size(); ++branch) {
      CursorGuard cursor(program);
      cursor->block = blocks[branch];
      results[branch].push_back(found[branch][i] ? found[branch][i]
                                                 : ZerosLike(op.input(inputs[i])));
    }
  }
  Values gradients(op.inputs().size());
  if (reached.empty()) return gradients;
  const Values outputs = Choose(op.input(), blocks, results);
  for (size_t i = 0; i < reached.size(); ++i) gradients[reached[i]] = outputs[i];
  return gradients;
}

const Registered kCond = Define("cond").Blocks(CondTypes).Gradients(CondGradient);

Values BuildAndChoose(Value selector, const std::vector<Branch>& branches) {
  std::vector<Block*> blocks;
  std::vector<Values> results;
  blocks.reserve(branches.size());
  for (const Branch& branch : branches)
    blocks.push_back(&BuildBranch(ProgramOf(selector), [&] { results.push_back(branch()); }));
  return Choose(selector, blocks, results);
}

}  // namespace

Block& BuildBranch(Program& program, const std::function<void()>& build) {
  CursorGuard cursor(program);
  Block& block = program.AddBlock(cursor->block);
  block.is_branch = true;
  cursor->block = &block;
  build();
  return block;
}

Values Choose(Value selector, const std::vector<Block*>& blocks,
              const std::vector<Values>& results) {
  Require(!blocks.empty() && blocks.size() == results.size(), "cond: it needs a branch");
  const std::vector<Var*> written = OuterWrites(blocks);
  for (size_t i = 0; i < blocks.size(); ++i) {
    blocks[i]->results = VarsOf(results[i]);
    blocks[i]->results.insert(blocks[i]->results.end(), written.begin(), written.end());
  }
  std::vector<Var*> outputs(results.front().size());
  outputs.insert(outputs.end(), written.begin(), written.end());

  if (selector.rank() > 0) selector = Reshape(selector, {});
  if (IsInteger(selector.dtype())) selector = Cast(selector, DType::kInt64);
  outputs = ProgramOf(selector)
                .Append(FindOp("cond"), {&VarOf(selector)}, {}, outputs, nullptr, blocks)
                .outputs;
  outputs.resize(results.front().size());
  return ValuesOf(outputs);
}

Values Cond(In predicate, const Branch& if_true, const Branch& if_false) {
  RequireType(predicate.dtype() == DType::kBool, "cond: the predicate must be bool, not ",
              predicate.dtype());
  return BuildAndChoose(predicate, {if_true, if_false});
}

Values Switch(In index, const std::vector<Branch>& branches) {
  RequireType(IsInteger(index.dtype()), "cond: the index must be an integer, not ", index.dtype());
  return BuildAndChoose(index, branches);
}

}  // namespace oarlock
