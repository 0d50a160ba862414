// Turns the SSA graph into calls on buffers. A view becomes a layout over its input's buffer. Where
// it can, the producer of a concat's input writes straight into the concat's buffer:
//
//   a = tanh(x)                  tanh(x) -> b0[:, :n]
//   t = transpose(y)      =>
//   c = concat(a, t)             copy(y, with swapped strides) -> b0[:, n:]
#include <algorithm>
#include <map>
#include <optional>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "executor/compiler/loops/batch_size.h"
#include "executor/compiler/passes.h"
#include "executor/device.h"
#include "framework/program/handles.h"
#include "operators/fusion/tile_rules.h"

namespace oarlock {
namespace {

class Assigner {
 public:
  Assigner(const Graph& graph, bool place)
      : graph_(graph), place_(place), operands_(graph.value_count()), uses_(graph.value_count()) {}

  CallGraph Run() {
    CountUses(graph_.root());
    calls_.buffers.reserve(graph_.value_count());
    for (const GraphValue* param : graph_.root().params)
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
    calls_.target = target_;
    return std::move(calls_);
  }

 private:
  void CountUses(const Region& region) {
    for (const GraphValue* result : region.results) ++uses_[result->id];
    for (const Node* node : region.nodes) {
      for (const GraphValue* input : node->inputs) ++uses_[input->id];
      if (node->body != nullptr) CountUses(*node->body);
      for (const Region* block : node->blocks) CountUses(*block);
    }
  }

  // Returns where the value lies. A value that has no operand yet gets a buffer of its own.
  const Operand& OperandOf(const GraphValue* value) {
    std::optional<Operand>& operand = operands_[value->id];
    if (!operand) {
      operand = calls_.Add(*value, value->var);
      if (value->is_constant()) calls_.buffers.back().constant = value->known;
    }
    return *operand;
  }

  static void AddCall(CallBlock& block, PrimitiveCall call, const Op* source) {
    if (std::ranges::all_of(call.outputs, [](const Operand& x) { return x.size() == 0; })) return;
    Group& group = block.groups.emplace_back();
    group.calls.push_back(std::move(call));
    group.sources.push_back(source);
  }

  void Copy(CallBlock& block, const Operand& from, const Operand& to, const Op* source) {
    AddCall(block, {&*ops::kCopy, {}, {from}, {to}, false, target_.isa, target_.jit}, source);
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

  // From the last node to the first, so that a concat has its own place before it gives any.
  void PlaceParts(const Region& region) {
    for (auto at = region.nodes.rbegin(); at != region.nodes.rend(); ++at) {
      const Node* const node = *at;
      if (node->def != ops::kConcat) continue;
      const std::vector<Operand> parts = Parts(*node);
      for (size_t i = 0; i < parts.size(); ++i) {
        const GraphValue* input = node->inputs[i];
        if (input->region != &region || uses_[input->id] != 1 || input->producer == nullptr)
          continue;
        if (input->producer->def->Is(kElementwise) || input->producer->def == ops::kProduct ||
            input->producer->def == ops::kConcat ||
            (StepResult(input) != nullptr && parts[i].layout.IsDense()))
          operands_[input->id] = parts[i];
      }
    }
  }

  void AssignView(const Node& node, CallBlock& block) {
    Values inputs;
    for (GraphValue* input : node.inputs) inputs.emplace_back(nullptr, input);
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
    PrimitiveCall call{node.def, node.attrs, {}, {}, node.flushes, target_.isa, target_.jit};
    call.inputs.reserve(node.inputs.size());
    for (const GraphValue* output : node.outputs) call.outputs.push_back(OperandOf(output));
    for (const GraphValue* input : node.inputs) {
      Operand& operand = call.inputs.emplace_back(OperandOf(input));
      if (node.def->Is(kElementwise))
        operand.layout = operand.layout.BroadcastTo(call.output().shape());
      if (node.def->Is(kDenseInputs)) operand = DenseOperandOf(input, block, node.source);
    }
    // The order of a sum's additions must not depend on the input's layout, so a strided input is
    // copied unless a tile program can reduce it.
    if (node.def->Is(kReduction) && !call.inputs[0].layout.IsDense() &&
        (!backend_.CanFuse(call) || RowChoices(call).empty())) {
      call.inputs[0] = Densify(block, call.inputs[0], node.source);
    }
    AddCall(block, std::move(call), node.source);
  }

  // The readers in one block share a copy. A recomputed node makes its own, since sharing that of
  // the forward pass would keep it alive until backward, and save less memory.
  Operand DenseOperandOf(const GraphValue* value, CallBlock& block, const Op* source) {
    Operand operand = OperandOf(value);
    if (operand.layout.IsDense()) return operand;
    const auto [copy, added] = dense_copies_.try_emplace({&block, value});
    if (added || source->recomputed) copy->second = Densify(block, operand, source);
    return copy->second;
  }

  void AddNested(const Node& node, Group::Kind kind, NestedCall nested, CallBlock& block) {
    for (const GraphValue* output : node.outputs) nested.outputs.push_back(OperandOf(output));
    nested.has_effects = AnyNode(node, [](const Node& any) { return any.def->Is(kHasEffects); });
    block.groups.push_back({.kind = kind,
                            .sources = {node.source},
                            .nested = std::make_unique<NestedCall>(std::move(nested))});
  }

  void AssignLoop(const Node& node, CallBlock& block) {
    const Region& body = *node.body;
    NestedCall loop{.states = body.states,
                    .steps = body.steps,
                    .batch = BatchSizeOf(body),
                    .reverse = body.reverse,
                    .segments = body.segments};
    CallBlock& step = loop.blocks.emplace_back();
    for (int i = 0; i < std::ssize(body.params); ++i) {
      Operand input = i < body.states ? DenseOperandOf(node.inputs[i], block, node.source)
                                      : OperandOf(node.inputs[i]);
      step.params.push_back(OperandOf(body.params[i]).buffer);
      if (i >= body.states) {
        operands_[body.params[i]->id]->layout.strides.assign(input.layout.strides.begin() + 1,
                                                             input.layout.strides.end());
      }
      loop.inputs.push_back(std::move(input));
    }
    Assign(body, step);
    AddNested(node, Group::Kind::kLoop, std::move(loop), block);
  }

  // A captured value needs no buffer of its own: the block reads it where it lies.
  void AssignBlocks(const Node& node, CallBlock& block) {
    NestedCall call{.inputs = {OperandOf(node.inputs.front())},
                    .states = node.blocks.front()->states};
    auto input = node.inputs.begin() + 1;
    for (const Region* region : node.blocks) {
      CallBlock& inner = call.blocks.emplace_back(CallBlock{.error = region->error});
      for (int i = 0; i < std::ssize(region->params); ++i, ++input) {
        if (i >= region->arguments) {
          operands_[region->params[i]->id] = OperandOf(*input);
          continue;
        }
        call.inputs.push_back(DenseOperandOf(*input, block, node.source));
        inner.params.push_back(OperandOf(region->params[i]).buffer);
      }
      Assign(*region, inner);
    }
    AddNested(node, node.source->def == ops::kCond ? Group::Kind::kBranch : Group::Kind::kWhile,
              std::move(call), block);
  }

  // For a node whose blocks are compiled apart.
  void AssignOpaqueCall(const Node& node, CallBlock& block) {
    NestedCall call{
        .dynamic = node.dynamic, .layer = node.layer, .layer_weights = node.layer_weights};
    for (const GraphValue* input : node.inputs)
      call.inputs.push_back(DenseOperandOf(input, block, node.source));
    AddNested(node, node.layer != nullptr ? Group::Kind::kLayer : Group::Kind::kDynamic,
              std::move(call), block);
  }

  void AssignResults(const Region& region, CallBlock& block) {
    BumpAllocator allocator;
    std::pmr::unordered_set<int> unclaimed(&allocator);
    for (const Group& group : block.groups)
      ForEachWrite(group, [&](int buffer) { unclaimed.insert(buffer); });
    // Maps the buffer that a state's result was computed in to the buffer that the block returns
    // for it.
    std::unordered_map<int, int> states;
    for (int i = 0; i < std::ssize(region.results); ++i) {
      const GraphValue* value = region.results[i];
      const Operand result = OperandOf(value);
      // A large state that the loop passes on unchanged stays where it is.
      constexpr int64_t kMostCopiedElements = 16;
      if (i < region.states && value == region.params[i] && value->size() > kMostCopiedElements) {
        block.results.push_back(result.buffer);
        continue;
      }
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
    block.groups.reserve(region.nodes.size());
    for (const Node* node : region.nodes) {
      if (node->body != nullptr) {
        AssignLoop(*node, block);
      } else if (!node->blocks.empty()) {
        AssignBlocks(*node, block);
      } else if (!node->is_primitive()) {
        AssignOpaqueCall(*node, block);
      } else if (node->def->view) {
        AssignView(*node, block);
      } else if (node->def == ops::kConcat) {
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
  Target target_ = {graph_.target.device, graph_.target.isa, graph_.target.jit&& place_};
  const DeviceBackend& backend_ = BackendOf(graph_.target.device);
  CallGraph calls_;
  std::vector<std::optional<Operand>> operands_;
  std::vector<int> uses_;
  std::map<std::pair<const CallBlock*, const GraphValue*>, Operand> dense_copies_;
};

}  // namespace

CallGraph AssignBuffers(const Graph& graph, bool place) { return Assigner(graph, place).Run(); }

}  // namespace oarlock
