// Emits one instruction, with its kernel, for each group of calls. A buffer that is written and
// read within one group becomes a temporary of the kernel, and gets no variable:
//
//   group {
//     exp(b0) -> b1              =>      b2 = instruction(b0) {kernel: "fused"}
//     add(b1, b0) -> b2
//   }
#include "executor/compiler/ir/runtime_graph.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "executor/device.h"
#include "framework/program/handles.h"

namespace oarlock {
namespace {

// Only the compiler makes these ops, so they are not in the registry.
const OpDef kInstruction = {.name = "instruction"};

// What a plan holds for each of its parts, as measured on transformers and LSTMs.
constexpr int64_t kBytesOfGraph = 4096;
constexpr int64_t kBytesOfInstruction = 900;
constexpr int64_t kBytesOfBuffer = 450;
constexpr int64_t kBytesOfOperand = 60;
constexpr int64_t kBytesOfKernel = 1000;
constexpr int64_t kBytesOfCall = 1100;

// Hashes and compares groups whose buffers are numbered as their kernels see them.
struct SameKernel {
  size_t operator()(const Group* group) const {
    size_t hash = 0;
    for (const PrimitiveCall& call : group->calls) {
      hash = CombineHash(CombineHash(hash, call.attrs.Hash()), std::hash<const void*>()(call.def));
      for (const Operand& input : call.inputs)
        hash = CombineHash(CombineHash(hash, input.buffer_size), input.layout.offset);
      for (const Operand& output : call.outputs)
        hash = CombineHash(CombineHash(hash, output.buffer_size), output.layout.offset);
    }
    return hash;
  }
  bool operator()(const Group* a, const Group* b) const {
    return a->kind == b->kind && a->packed == b->packed && a->row_choices == b->row_choices &&
           a->calls == b->calls;
  }
};

class Emitter {
 public:
  Emitter(CallGraph& calls, const CompileLayer& compile)
      : calls_(calls),
        compile_layer_(compile),
        vars_(calls.buffers.size()),
        users_(calls.buffers.size()) {}

  std::unique_ptr<RuntimeGraph> Run() {
    CountUsers(calls_.root);
    Emit(calls_.root, graph_->program.root());
    graph_->updates = calls_.updates;
    graph_->bytes +=
        kBytesOfGraph + calls_.computed_bytes + kBytesOfBuffer * std::ssize(graph_->program.vars());
    graph_->target = calls_.target;
    return std::move(graph_);
  }

 private:
  static constexpr int kShared = -1;

  // Notes for each buffer the one group that touches it, or kShared.
  void CountUsers(const CallBlock& block) {
    for (const Group& group : block.groups) {
      const int id = ++groups_;
      const auto note = [&](int buffer) {
        users_[buffer] = users_[buffer] == 0 || users_[buffer] == id ? id : kShared;
      };
      ForEachWrite(group, note);
      for (const PrimitiveCall& call : group.calls) {
        for (const Operand& input : call.inputs) note(input.buffer);
      }
      if (group.nested == nullptr) continue;
      for (const Operand& input : group.nested->inputs) note(input.buffer);
      for (const CallBlock& inner : group.blocks()) CountUsers(inner);
    }
    for (const int buffer : block.results) users_[buffer] = kShared;
  }

  Var* VarOf(int buffer, Block& block) {
    Var*& var = vars_[buffer];
    if (var != nullptr) return var;
    const Buffer& info = calls_.buffers[buffer];
    Program& program = graph_->program;
    std::string name = info.var != nullptr ? info.var->name : "";
    if (name.empty() || program.FindVar(name) != nullptr) name += "%" + std::to_string(buffer);
    return var = &program.AddVar(info.constant ? program.root() : block, std::move(name),
                                 {info.type, info.constant});
  }

  void Emit(CallBlock& calls, Block& block) {
    for (const int buffer : calls.params) block.params.push_back(VarOf(buffer, block));
    if (graph_->instructions.empty()) graph_->instructions.reserve(groups_);
    for (Group& group : calls.groups) {
      Op op{&kInstruction};
      Compiled compiled{.kind = group.kind};
      if (group.nested != nullptr) {
        EmitNested(group, block, op, compiled);
      } else {
        EmitKernel(group, block, op, compiled);
      }
      BumpAllocator allocator;
      std::pmr::unordered_set<const Op*> seen(&allocator);
      for (const Op* source : group.sources) {
        if (source != nullptr && seen.insert(source).second) compiled.sources.push_back(source);
      }
      if (!compiled.sources.empty()) op.role = compiled.sources.front()->role;
      graph_->bytes += kBytesOfInstruction + kBytesOfOperand * std::ssize(op.inputs);
      op.id = std::ssize(graph_->instructions);
      op.attrs = {{"kernel", compiled.label}};
      graph_->instructions.push_back(std::move(compiled));
      graph_->program.Adopt(block, std::move(op));
    }
    for (const int buffer : calls.results) block.results.push_back(VarOf(buffer, block));
  }

  void EmitKernel(Group& group, Block& block, Op& op, Compiled& compiled) {
    // Renumber the buffers as the kernel will see them. A buffer that no other group touches
    // becomes a temporary, with a negative number and no memory in the plan.
    BumpAllocator allocator;
    std::pmr::vector<int> written(&allocator);
    ForEachWrite(group, [&](int buffer) { written.push_back(buffer); });
    std::pmr::unordered_map<int, int> numbers(&allocator);
    for (const int buffer : written) numbers.emplace(buffer, kShared);
    std::pmr::unordered_set<int> read(&allocator);
    ForEachRead(group, [&](int buffer) {
      read.insert(buffer);
      if (numbers.emplace(buffer, op.inputs.size()).second)
        op.inputs.push_back(VarOf(buffer, block));
    });
    int temporaries = 0;
    std::pmr::unordered_set<int> seen(&allocator);
    for (const int buffer : written) {
      if (!seen.insert(buffer).second) continue;
      if (read.contains(buffer) && users_[buffer] != kShared) {
        numbers[buffer] = --temporaries;
      } else {
        numbers[buffer] = static_cast<int>(op.inputs.size() + op.outputs.size());
        op.outputs.push_back(VarOf(buffer, block));
      }
    }
    for (PrimitiveCall& call : group.calls) {
      for (Operand& input : call.inputs) input.buffer = numbers[input.buffer];
      for (Operand& output : call.outputs) output.buffer = numbers[output.buffer];
      compiled.has_product |= call.def == ops::kProduct;
      if (call.def != nullptr) compiled.traits |= call.def->traits;
    }
    compiled.label = Label(group);
    compiled.flushes = group.calls[0].flushes;
    // A kernel that can fail may know the user's op, for its message.
    std::shared_ptr<const Kernel>& kernel =
        (compiled.traits & kCanFail) != 0 ? compiled.kernel : kernels_[&group];
    if (kernel == nullptr) {
      kernel = backend_.MakeKernel(group);
      graph_->bytes += kBytesOfKernel + kBytesOfCall * std::ssize(group.calls) +
                       kernel->needs().table_bytes + kernel->needs().code_bytes;
    }
    compiled.kernel = kernel;
  }

  std::shared_ptr<const RuntimeGraph> CompiledLayer(Graph* layer) {
    if (layer == nullptr) return nullptr;
    std::shared_ptr<const RuntimeGraph>& compiled = layers_[layer];
    if (compiled == nullptr) {
      compiled = compile_layer_(*layer);
      graph_->bytes += compiled->bytes;
    }
    return compiled;
  }

  static std::string Label(const Group& group) {
    if (group.kind == Group::Kind::kPack) return "pack";
    if (group.calls.size() == 1) return group.calls[0].def->name;
    return group.kind == Group::Kind::kProduct ? group.calls[0].def->name + "+epilogue" : "fused";
  }

  // Adds an output and returns its index among the op's buffers. All inputs must have been added.
  static int AddOutput(Op& op, Var* var) {
    op.outputs.push_back(var);
    return static_cast<int>(op.inputs.size() + op.outputs.size()) - 1;
  }

  void EmitNested(Group& group, Block& block, Op& op, Compiled& compiled) {
    NestedCall& call = *group.nested;
    const bool is_loop = group.kind == Group::Kind::kLoop;
    BumpAllocator allocator;
    std::pmr::unordered_map<const Var*, int> numbers(&allocator);
    const auto number = [&](Var* var) {
      if (numbers.emplace(var, op.inputs.size()).second) op.inputs.push_back(var);
      return numbers[var];
    };
    compiled.label = call.layer != nullptr ? "layer" : group.sources.front()->def->name;
    compiled.traits = (is_loop ? kLoop : kCanFail) | (call.has_effects ? kHasEffects : 0);
    Links& links = compiled.links = {.dynamic = call.dynamic,
                                     .layer = CompiledLayer(call.layer.get()),
                                     .layer_weights = call.layer_weights,
                                     .states = call.states,
                                     .steps = call.steps,
                                     .batch = call.batch,
                                     .reverse = call.reverse,
                                     .segments = call.segments};
    if (is_loop ? call.steps > 0 : group.kind == Group::Kind::kWhile)
      links.generated = backend_.GenerateLoop(calls_, call);
    if (links.generated.code != nullptr) graph_->bytes += links.generated.code->code_bytes();
    for (int i = 0; i < std::ssize(call.inputs); ++i) {
      const Operand& input = call.inputs[i];
      const int64_t element = ItemSize(input.dtype);
      const bool is_sequence = is_loop && i >= call.states;
      links.inputs.push_back({number(VarOf(input.buffer, block)), input.layout.offset * element,
                              (is_sequence ? input.layout.strides[0] : input.size()) * element});
    }
    for (CallBlock& calls : call.blocks) {
      Block& inner = graph_->program.AddBlock(&block);
      (is_loop ? op.body : op.blocks.emplace_back()) = &inner;
      links.errors.push_back(calls.error);
      Emit(calls, inner);
      for (const auto& instruction : inner.ops) {
        compiled.traits |= graph_->instructions[instruction->id].traits;
        for (Var* var : instruction->inputs) {
          if (var->block != &inner) number(var);
        }
      }
    }
    for (int& buffer : links.generated.outer_buffers) buffer = number(VarOf(buffer, block));
    for (size_t i = 0; i < call.outputs.size(); ++i) {
      const Operand& output = call.outputs[i];
      const int64_t element = ItemSize(output.dtype);
      links.outputs.push_back({AddOutput(op, VarOf(output.buffer, block)),
                               output.layout.offset * element,
                               is_loop ? op.body->results[i]->Bytes() : output.size() * element});
    }
  }

  CallGraph& calls_;
  const CompileLayer& compile_layer_;
  const DeviceBackend& backend_ = BackendOf(calls_.target.device);
  std::unique_ptr<RuntimeGraph> graph_ = std::make_unique<RuntimeGraph>();
  std::vector<Var*> vars_;
  std::vector<int> users_;
  int groups_ = 0;
  std::unordered_map<const Group*, std::shared_ptr<const Kernel>, SameKernel, SameKernel> kernels_;
  std::unordered_map<const Graph*, std::shared_ptr<const RuntimeGraph>> layers_;
};

}  // namespace

std::unique_ptr<RuntimeGraph> MakeRuntimeGraph(CallGraph calls, const CompileLayer& compile) {
  return Emitter(calls, compile).Run();
}

}  // namespace oarlock
