#include "operators/interchange/onnx/export/translate.h"

#include <algorithm>
#include <unordered_map>

#include "framework/program/handles.h"
#include "framework/random_state.h"
#include "operators/interchange/onnx/export/loop.h"
#include "operators/ops.h"

namespace oarlock::onnx {
namespace {

std::vector<ValueInfo> DeclaredTypes(std::span<Var* const> vars) {
  std::vector<ValueInfo> types;
  for (const Var* var : vars) types.push_back({TensorType(*var)});
  return types;
}

class Translator {
 public:
  Translator(const Model& model, Writer& writer) : model_(model), writer_(writer) {}

  const Graph& Run() {
    const Program& program = *model_.program;
    std::vector<TensorType> types;
    for (const std::string& name : model_.feeds) types.push_back(program.GetVar(name));
    return writer_.WriteGraph(types, [&](const Values& feeds) {
      for (size_t i = 0; i < feeds.size(); ++i)
        values_[&program.GetVar(model_.feeds[i])] = feeds[i];
      for (const auto& op : program.root().ops) WriteOp(*op);
      Values fetches;
      for (const std::string& name : model_.fetches) fetches.push_back(Read(program.GetVar(name)));
      return fetches;
    });
  }

 private:
  Value Read(const Var& var) {
    if (const auto found = values_.find(&var); found != values_.end()) return found->second;
    if (!var.persistable)
      Fail(ErrorKind::kState, "'", var.name, "' is read before any op gives it a value");
    if (IsRandomState(var.name)) {
      return writer_.WriteNode({{TensorType(var)}}, {.message = "ONNX has no random state"}, {})
          .front();
    }
    Value& weight = weights_[&var];
    if (!weight) {
      const auto found = model_.values.find(var.name);
      Require(found != model_.values.end() && Compatible(found->second.type(), var),
              "the model has no value of ", TensorType(var), " for '", var.name, "'");
      weight = writer_.Weight(var.name, found->second);
    }
    return weight;
  }

  Values Read(const std::vector<Var*>& vars) {
    Values values;
    for (const Var* var : vars) values.push_back(Read(*var));
    return values;
  }

  void WriteOp(const Op& op) {
    const Op* outer = std::exchange(writer_.source, &op);
    const Values inputs = Read(op.inputs);
    Values outputs;
    try {
      outputs = Outputs(op, inputs);
    } catch (const Inexpressible& refusal) {
      outputs = writer_.WriteNode(DeclaredTypes(op.outputs), {.message = refusal.reason}, inputs);
    }
    for (size_t i = 0; i < outputs.size(); ++i) values_[op.outputs[i]] = outputs[i];
    writer_.source = outer;
  }

  Values Outputs(const Op& op, const Values& inputs) {
    for (const Var* var : op.outputs) {
      if (weights_.contains(var))
        throw Inexpressible{
            Str("it changes '", var->name, "', and ONNX keeps nothing between runs")};
    }
    if (op.def->name == "recurrent") return Recurrent(op, inputs);
    if (op.def->name == "while") return While(op, inputs);
    if (op.def->name == "cond") return Branches(op, inputs[0], 0);
    if (IsAnyLoop(op.def)) throw Inexpressible{"ONNX cannot go back through a loop"};
    if (op.def->name == "py_func") throw Inexpressible{"ONNX cannot call Python"};
    try {
      return writer_.Emit(*op.def, inputs, op.attrs);
    } catch (const Error& reason) {
      throw Blame(reason, op);
    }
  }

  // Returns the block's results. Its other writes are not visible outside it.
  Values WriteBlock(const Block& block, Inputs params) {
    const auto outside = values_;
    for (size_t i = 0; i < params.size(); ++i) values_[block.params[i]] = params[i];
    for (const auto& op : block.ops) WriteOp(*op);
    Values results = Read(block.results);
    values_ = outside;
    return results;
  }

  Values Recurrent(const Op& op, const Values& inputs) {
    const auto sequences = inputs.begin() + 1 + op.states();
    const auto is_unknown = [](const Var* var) { return !var->shape.IsKnown(); };
    const StepLoop loop = {
        Size(inputs[0]),
        {inputs.begin() + 1, sequences},
        {sequences, inputs.end()},
        op.attrs.Bool("reverse"),
        std::ranges::any_of(std::span(op.body->results).subspan(op.states()), is_unknown)};
    return WriteLoop(writer_, loop,
                     [&](const Values& params) { return WriteBlock(*op.body, params); });
  }

  Values While(const Op& op, Values inputs) {
    const Block& block = *op.blocks.front();
    std::vector<TensorType> types = {{DType::kInt64, {}}, {DType::kBool, {}}};
    for (const Var* param : block.params) types.push_back(*param);
    const Graph& body = writer_.WriteGraph(types, [&](const Values& params) {
      // The next predicate is our last result, and ONNX's first.
      Values results = WriteBlock(block, Inputs(params).subspan(2));
      std::rotate(results.begin(), results.end() - 1, results.end());
      return results;
    });
    inputs.insert(inputs.begin(), Value());  // The number of iterations has no limit.
    Values outputs = writer_.WriteNode(DeclaredTypes(block.params),
                                       {.type = "Loop", .subgraphs = {{"body", &body}}}, inputs);
    // Only a gradient reads the key to the history, and that is refused.
    if (op.attrs.Bool("history")) outputs.push_back(Size(0).In(writer_));
    return outputs;
  }

  // The choice among the blocks from `first` on, as a chain of Ifs.
  Values Branches(const Op& op, Value selector, int64_t first) {
    const auto take = [&](const Values& = {}) { return WriteBlock(*op.blocks[first], {}); };
    const auto pass = [&](const Values& = {}) { return Branches(op, selector, first + 1); };
    const bool is_bool = selector.dtype() == DType::kBool;
    if (first + 1 == std::ssize(op.blocks) || (is_bool && first == 1)) return take();
    const Value taken = is_bool ? selector : Equal(selector, first);
    if (GraphValueOf(taken).is_constant) return taken.info().known.At<bool>(0) ? take() : pass();
    const Node node = {.type = "If",
                       .subgraphs = {{"then_branch", &writer_.WriteGraph({}, take)},
                                     {"else_branch", &writer_.WriteGraph({}, pass)}}};
    return writer_.WriteNode(DeclaredTypes(op.outputs), node, {taken});
  }

  const Model& model_;
  Writer& writer_;
  std::unordered_map<const Var*, Value> values_;   // The latest value of each variable.
  std::unordered_map<const Var*, Value> weights_;  // The persistables that have been read.
};

}  // namespace

const Graph& Translate(const Model& model, Writer& writer) {
  return Translator(model, writer).Run();
}

}  // namespace oarlock::onnx
