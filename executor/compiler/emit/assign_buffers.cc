#include <map>
#include <optional>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "executor/compiler/passes.h"
#include "operators/cpu/tile_rules.h"

namespace oarlock {
namespace {

class Assigner {
 public:
  Assigner(const Graph& graph, bool place)
      : graph_(graph), place_(place), operands_(graph.item_count()), uses_(graph.item_count()) {}

  CallGraph Run() {
    CountUses(graph_.root());
    for (const Item* param : graph_.root().params)
      calls_.root.params.push_back(OperandOf(param).buffer);
    Assign(graph_.root(), calls_.root);
    std::unordered_map<const Var*, int> params;
    for (const Var* var : graph_.inputs) params.emplace(var, params.size());
    const int fetches = static_cast<int>(graph_.root().results.size() - graph_.written.size());
    for (int i = 0; i < std::ssize(graph_.written); ++i) {
      if (const auto found = params.find(graph_.written[i]); found != params.end()) {
        calls_.updates.emplace_back(found->second, fetches + i);
      }
    }
    calls_.updates_early = graph_.updates_early;
    calls_.device = graph_.device;
    return std::move(calls_);
  }

 private:
  void CountUses(const Region& region) {
    for (const Item* result : region.results) ++uses_[result->id];
    for (const Node* node : region.nodes) {
      for (const Item* input : node->inputs) ++uses_[input->id];
      if (node->body != nullptr) CountUses(*node->body);
    }
  }

  // An item that has no place yet gets a buffer of its own.
  const Operand& OperandOf(const Item* item) {
    std::optional<Operand>& operand = operands_[item->id];
    if (!operand) {
      operand = calls_.Add(*item, item->var);
      if (item->is_constant()) calls_.buffers.back().constant = item->known;
    }
    return *operand;
  }

  static void AddCall(CallBlock& block, PrimitiveCall call, const Op* source) {
    if (call.output.size() == 0) return;
    Group& group = block.groups.emplace_back();
    group.calls.push_back(std::move(call));
    group.sources.push_back(source);
  }

  void Copy(CallBlock& block, const Operand& from, const Operand& to, const Op* source) {
    AddCall(block, {&copy_, {}, {from}, to}, source);
  }

  Operand Densify(CallBlock& block, const Operand& from, const Op* source) {
    Operand to = calls_.Add({from.dtype, from.shape()}, calls_.buffers[from.buffer].var);
    Copy(block, from, to, source);
    return to;
  }

  // The part of a concat's output that each input fills.
  std::vector<Operand> Parts(const Node& node) {
    const Operand whole = OperandOf(node.output());
    const int axis = node.attrs.Axis("axis", whole.layout.rank());
    std::vector<Operand> parts(node.inputs.size(), whole);
    int64_t start = 0;
    for (size_t i = 0; i < parts.size(); ++i) {
      parts[i].layout = whole.layout.Slice(axis, start, node.inputs[i]->shape[axis]);
      start += node.inputs[i]->shape[axis];
    }
    return parts;
  }

  void PlaceParts(const Region& region) {
    for (const Node* node : region.nodes) {
      if (!node->def->Is(kJoin)) continue;
      const std::vector<Operand> parts = Parts(*node);
      for (size_t i = 0; i < parts.size(); ++i) {
        const Item* input = node->inputs[i];
        if (input->region != &region || uses_[input->id] != 1 || input->producer == nullptr)
          continue;
        if (input->producer->def->Is(kElementwise | kProduct) ||
            (StepResult(input) != nullptr && parts[i].layout.IsDense()))
          operands_[input->id] = parts[i];
      }
    }
  }

  void AssignView(const Node& node, CallBlock& block) {
    Values inputs;
    for (Item* input : node.inputs) inputs.emplace_back(nullptr, input);
    const auto view = [&](const Operand& of) {
      return node.def->view(of.layout, inputs, node.attrs, node.output()->shape);
    };
    Operand operand = OperandOf(node.inputs[0]);
    std::optional<Layout> layout = view(operand);
    if (!layout) {
      operand = Densify(block, operand, node.source);
      layout = view(operand);
    }
    operand.layout = std::move(layout).value();  // NOLINT(bugprone-unchecked-optional-access)
    Buffer& buffer = calls_.buffers[operand.buffer];
    if (buffer.var == nullptr) buffer.var = node.output()->var;
    operands_[node.output()->id] = std::move(operand);
  }

  void AssignCall(const Node& node, CallBlock& block) {
    PrimitiveCall call{node.def, node.attrs, {}, OperandOf(node.output())};
    for (const Item* input : node.inputs) {
      Operand& operand = call.inputs.emplace_back(OperandOf(input));
      if (node.def->Is(kElementwise))
        operand.layout = operand.layout.BroadcastTo(call.output.shape());
      if (node.def->Is(kDenseInputs) && !operand.layout.IsDense()) {
        const auto [copy, added] = dense_copies_.try_emplace({&block, input});
        // Recomputation would gain less if the forward pass's copy had to be kept for it.
        if (added || node.source->recomputed) copy->second = Densify(block, operand, node.source);
        operand = copy->second;
      }
    }
    // A sum has one order of additions, however its input lies.
    if (node.def->Is(kReduction) && !call.inputs[0].layout.IsDense() &&
        cpu::RowChoices(call).empty()) {
      call.inputs[0] = Densify(block, call.inputs[0], node.source);
    }
    AddCall(block, std::move(call), node.source);
  }

  void AssignLoop(const Node& node, CallBlock& block) {
    const Region& body = *node.body;
    auto loop = std::make_unique<LoopCall>(body.steps, body.states, body.reverse, body.segments);
    for (int i = 0; i < std::ssize(body.params); ++i) {
      Operand input = OperandOf(node.inputs[i]);
      if (i < body.states && !input.layout.IsDense()) input = Densify(block, input, node.source);
      loop->body.params.push_back(OperandOf(body.params[i]).buffer);
      if (i >= body.states) {
        operands_[body.params[i]->id]->layout.strides.assign(input.layout.strides.begin() + 1,
                                                             input.layout.strides.end());
      }
      loop->inputs.push_back(std::move(input));
    }
    Assign(body, loop->body);
    for (const Item* output : node.outputs) loop->outputs.push_back(OperandOf(output));
    Group& group = block.groups.emplace_back();
    group.kind = Group::Kind::kLoop;
    group.sources = {node.source};
    group.loop = std::move(loop);
  }

  void AssignResults(const Region& region, CallBlock& block) {
    std::unordered_set<int> unclaimed;
    for (const Group& group : block.groups)
      ForEachWrite(group, [&](int buffer) { unclaimed.insert(buffer); });
    std::unordered_map<int, int>
        states;  // By the buffer that a result was, the one that it became.
    for (int i = 0; i < std::ssize(region.results); ++i) {
      const Item* item = region.results[i];
      const Operand result = OperandOf(item);
      const bool whole = result.layout.IsDense() && result.size() == result.buffer_size;
      const auto shared = whole && i >= region.states ? states.extract(result.buffer)
                                                      : decltype(states)::node_type();
      if (shared) {
        block.results.push_back(shared.mapped());
      } else if (whole && unclaimed.erase(result.buffer) > 0) {
        block.results.push_back(result.buffer);
      } else {
        block.results.push_back(Densify(block, result, nullptr).buffer);
      }
      if (whole && i < region.states) states.emplace(result.buffer, block.results.back());
    }
  }

  void Assign(const Region& region, CallBlock& block) {
    if (place_) PlaceParts(region);
    for (const Node* node : region.nodes) {
      if (node->body != nullptr) {
        AssignLoop(*node, block);
      } else if (node->def->view) {
        AssignView(*node, block);
      } else if (node->def->Is(kJoin)) {
        const std::vector<Operand> parts = Parts(*node);
        for (size_t i = 0; i < parts.size(); ++i) {
          if (OperandOf(node->inputs[i]) != parts[i])
            Copy(block, OperandOf(node->inputs[i]), parts[i], node->source);
        }
      } else {
        AssignCall(*node, block);
      }
    }
    AssignResults(region, block);
  }

  const Graph& graph_;
  bool place_;
  const OpDef& copy_ = FindOp("copy");
  CallGraph calls_;
  std::vector<std::optional<Operand>> operands_;
  std::vector<int> uses_;
  std::map<std::pair<const CallBlock*, const Item*>, Operand> dense_copies_;
};

}  // namespace

CallGraph AssignBuffers(const Graph& graph, bool place) { return Assigner(graph, place).Run(); }

}  // namespace oarlock
