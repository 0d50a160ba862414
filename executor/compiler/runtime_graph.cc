#include "executor/compiler/runtime_graph.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "executor/device.h"
#include "operators/cpu/packed_weights.h"
#include "operators/cpu/product_kernel.h"
#include "operators/cpu/scalar_loop.h"
#include "operators/cpu/tile_kernel.h"

namespace oarlock {
namespace {

// Only the compiler makes these ops, so they are not in the registry.
const OpDef kInstruction = {.name = "instruction"};

class Emitter {
 public:
  explicit Emitter(CallGraph& calls)
      : calls_(calls), vars_(calls.buffers.size()), users_(calls.buffers.size()) {}

  std::unique_ptr<RuntimeGraph> Run() {
    CountUsers(calls_.root);
    Emit(calls_.root, graph_->program.root());
    graph_->updates = calls_.updates;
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
      if (group.loop == nullptr) continue;
      for (const Operand& input : group.loop->inputs) note(input.buffer);
      CountUsers(group.loop->body);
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
    for (Group& group : calls.groups) {
      Op op{&kInstruction};
      Compiled compiled;
      if (group.kind == Group::Kind::kLoop) {
        EmitLoop(group, block, op, compiled);
      } else if (group.kind == Group::Kind::kScalarLoop) {
        EmitScalarLoop(group, block, op, compiled);
      } else {
        EmitKernel(group, block, op, compiled);
      }
      std::unordered_set<const Op*> seen = {nullptr};
      for (const Op* source : group.sources) {
        if (seen.insert(source).second) compiled.sources.push_back(source);
      }
      if (!compiled.sources.empty()) op.role = compiled.sources.front()->role;
      op.id = std::ssize(graph_->instructions);
      op.attrs = {{"kernel", compiled.label}};
      graph_->instructions.push_back(std::move(compiled));
      graph_->program.Adopt(block, std::move(op));
    }
    for (const int buffer : calls.results) block.results.push_back(VarOf(buffer, block));
  }

  void EmitKernel(Group& group, Block& block, Op& op, Compiled& compiled) {
    // Renumbers the buffers as the kernel will see them. One that no other group touches need not
    // exist.
    std::vector<int> written;
    ForEachWrite(group, [&](int buffer) { written.push_back(buffer); });
    std::unordered_map<int, int> numbers;
    for (const int buffer : written) numbers.emplace(buffer, kShared);
    std::unordered_set<int> read;
    ForEachRead(group, [&](int buffer) {
      read.insert(buffer);
      if (numbers.emplace(buffer, op.inputs.size()).second)
        op.inputs.push_back(VarOf(buffer, block));
    });
    int temporaries = 0;
    std::unordered_set<int> seen;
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
      call.output.buffer = numbers[call.output.buffer];
      if (call.def != nullptr) compiled.traits |= call.def->traits;
    }
    compiled.label = Label(group);
    compiled.kernel = MakeGroupKernel(group, calls_.device);
  }

  static std::string Label(const Group& group) {
    if (group.kind == Group::Kind::kPack) return "pack";
    if (group.calls.size() == 1) return group.calls[0].def->name;
    return group.kind == Group::Kind::kProduct ? group.calls[0].def->name + "+epilogue" : "fused";
  }

  // Returns its number among the op's buffers, so the inputs must be complete.
  static int AddOutput(Op& op, Var* var) {
    op.outputs.push_back(var);
    return static_cast<int>(op.inputs.size() + op.outputs.size()) - 1;
  }

  void EmitScalarLoop(Group& group, Block& block, Op& op, Compiled& compiled) {
    LoopCall& loop = *group.loop;
    std::unordered_map<int, int> numbers;
    const auto own = [&](int buffer) { return numbers.emplace(buffer, -1 - buffer).first->second; };
    const auto read = [&](Operand operand) {
      if (numbers.emplace(operand.buffer, op.inputs.size()).second)
        op.inputs.push_back(VarOf(operand.buffer, block));
      operand.buffer = numbers[operand.buffer];
      return operand;
    };
    cpu::ScalarLoop scalars{loop.steps, loop.reverse};
    for (int i = 0; i < std::ssize(loop.inputs); ++i) {
      if (i < loop.states) {
        scalars.states.push_back(
            {read(loop.inputs[i]), own(loop.body.params[i]), own(loop.body.results[i])});
      } else {
        scalars.sequences.push_back({read(loop.inputs[i]), own(loop.body.params[i])});
      }
    }
    for (Group& inner : loop.body.groups) {
      PrimitiveCall& call = scalars.calls.emplace_back(std::move(inner.calls[0]));
      for (Operand& input : call.inputs) input = read(input);
      call.output.buffer = own(call.output.buffer);
      group.sources.push_back(inner.sources[0]);
    }
    for (int i = 0; i < std::ssize(loop.outputs); ++i) {
      Operand output = loop.outputs[i];
      output.buffer = AddOutput(op, VarOf(output.buffer, block));
      if (i < loop.states) {
        scalars.states[i].last = output.buffer;
      } else {
        scalars.stacks.push_back({own(loop.body.results[i]), output});
      }
    }
    compiled.label = "scalar_loop";
    compiled.traits = kLoop;
    compiled.kernel = cpu::MakeScalarLoopKernel(scalars);
  }

  void EmitLoop(Group& group, Block& block, Op& op, Compiled& compiled) {
    LoopCall& loop = *group.loop;
    std::unordered_map<const Var*, int> numbers;
    const auto number = [&](Var* var) {
      if (numbers.emplace(var, op.inputs.size()).second) op.inputs.push_back(var);
      return numbers[var];
    };
    compiled.label = group.sources.front()->def->name;
    compiled.traits = kLoop;
    compiled.loop = {loop.steps, loop.states, loop.reverse, loop.segments};
    for (int i = 0; i < std::ssize(loop.inputs); ++i) {
      const Operand& input = loop.inputs[i];
      const int64_t item = ItemSize(input.dtype);
      compiled.loop.params.push_back(
          {number(VarOf(input.buffer, block)), input.layout.offset * item,
           (i < loop.states ? input.size() : input.layout.strides[0]) * item});
    }
    op.body = &graph_->program.AddBlock(&block);
    Emit(loop.body, *op.body);
    for (const auto& inner : op.body->ops) {
      compiled.traits |= graph_->instructions[inner->id].traits;
      for (Var* var : inner->inputs) {
        if (var->block != op.body) number(var);
      }
    }
    for (size_t i = 0; i < loop.outputs.size(); ++i) {
      const Operand& output = loop.outputs[i];
      compiled.loop.results.push_back({AddOutput(op, VarOf(output.buffer, block)),
                                       output.layout.offset * ItemSize(output.dtype),
                                       op.body->results[i]->Bytes()});
    }
  }

  CallGraph& calls_;
  std::unique_ptr<RuntimeGraph> graph_ = std::make_unique<RuntimeGraph>();
  std::vector<Var*> vars_;
  std::vector<int> users_;
  int groups_ = 0;
};

}  // namespace

std::unique_ptr<Kernel> MakeGroupKernel(const Group& group, Device device) {
  if (device != Device::kCpu) return BackendOf(device).MakeKernel(group);
  const PrimitiveCall& first = group.calls.front();
  const auto epilogue = std::span(group.calls).subspan(1);
  switch (group.kind) {
    case Group::Kind::kTiles:
      return cpu::MakeFusedKernel(group.calls, group.row_choices);
    case Group::Kind::kProduct:
      return group.packed ? cpu::MakePackedKernel(first, epilogue)
                          : cpu::MakeFusedProductKernel(first, {false, epilogue});
    case Group::Kind::kPack:
      return cpu::MakePackKernel(first.inputs[0], first.output.buffer);
    default:
      return MakeKernel(first);
  }
}

std::unique_ptr<RuntimeGraph> MakeRuntimeGraph(CallGraph calls) { return Emitter(calls).Run(); }

}  // namespace oarlock
