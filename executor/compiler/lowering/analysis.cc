#include "executor/compiler/lowering/analysis.h"

#include <algorithm>
#include <limits>

#include "framework/program/handles.h"

namespace oarlock {
namespace {

// Hashes and compares ops by their operator and attributes.
struct SameForm {
  size_t operator()(const Op* op) const {
    return CombineHash(std::hash<const void*>()(op->def), op->attrs.Hash());
  }
  bool operator()(const Op* a, const Op* b) const {
    return a->def == b->def && a->attrs == b->attrs && a->flushes == b->flushes;
  }
};

}  // namespace

ProgramAnalysis::ProgramAnalysis(const Program& program, const std::vector<std::string>& fetches)
    : program_(program), vars_(program.vars().size()), steps_(program.blocks().size()) {
  constexpr int kAfterAllOps = std::numeric_limits<int>::max();
  bool has_free_sizes = false;
  for (const auto& var : program.vars()) {
    if (var->is_data) feeds_.push_back(var.get());
    if (var->persistable) NoteRead(*persistables_.emplace_back(var.get()), kAfterAllOps);
    // The value that a run starts with counts as a write.
    if (var->is_data || var->persistable) ++vars_[var->index].writes;
    has_free_sizes |= var->is_data && !var->shape.IsKnown();
  }
  for (const std::string& name : fetches)
    NoteRead(*fetches_.emplace_back(&program.GetVar(name)), kAfterAllOps);
  int position = 0;
  std::unordered_map<const Block*, const Op*> loops;
  Walk(program.root(), position, loops);

  NumberConstants();
  NumberForms();
  if (!has_free_sizes) return;
  for (const auto& block : program.blocks()) {
    for (const LayerCall& layer : layers_.emplace_back(FindLayers(*this, *block)))
      steps_[block->index][layer.first].layer = &layer;
  }
}

// Takes the `constant` ops out of the steps.
void ProgramAnalysis::NumberConstants() {
  std::unordered_map<const Op*, int, SameForm, SameForm> small;
  for (std::vector<Step>& steps : steps_) {
    std::erase_if(steps, [&](const Step& step) {
      const Op& op = *step.op;
      if (op.def != ops::kConstant || !IsSingleAssignment(*op.outputs[0])) return false;
      const auto& value = op.attrs.Get<Tensor>("value");
      int number = static_cast<int>(constants_.size());
      if (IsCompiledIn(value.type())) number = small.try_emplace(&op, number).first->second;
      if (number == std::ssize(constants_)) constants_.push_back(&value);
      vars_[op.outputs[0]->index].constant = number;
      return true;
    });
  }
}

void ProgramAnalysis::NumberForms() {
  std::unordered_map<const Op*, int, SameForm, SameForm> forms;
  for (const auto& block : program_.blocks()) {
    // A gradient block reads earlier values of variables.
    if (block->forward != nullptr) continue;
    for (Step& step : steps_[block->index]) {
      const Op& op = *step.op;
      if (op.outputs.size() != 1 || IsFloat(op.outputs[0]->dtype) || op.body != nullptr ||
          !op.blocks.empty() || op.def->Is(kHasEffects) || !IsSingleAssignment(*op.outputs[0]))
        continue;
      step.form = forms.try_emplace(&op, forms.size()).first->second;
      step.reads_shape = op.def == ops::kShape;
      for (const Var* input : op.inputs) step.inputs.push_back(input->index);
      step.output = op.outputs[0]->index;
    }
  }
}

void ProgramAnalysis::NoteRead(const Var& var, int position) {
  VarFacts& facts = vars_[var.index];
  facts.last_read = std::max(facts.last_read, position);
  facts.last_mention = std::max(facts.last_mention, position);
}

void ProgramAnalysis::Walk(const Block& block, int& position,
                           std::unordered_map<const Block*, const Op*>& loops) {
  for (const Var* param : block.params) ++vars_[param->index].writes;
  for (const auto& op : block.ops) {
    steps_[block.index].push_back({op.get(), ++position});
    for (const Var* input : op->inputs) {
      VarFacts& facts = vars_[input->index];
      facts.last_mention = std::max(facts.last_mention, position);
      if (op->def != ops::kShape) NoteRead(*input, position);
    }
    for (const Var* output : op->outputs) ++vars_[output->index].writes;
    if (op->body != nullptr) {
      loops[op->body] = op.get();
      // A gradient loop may have to run its forward loop again; see stages.h.
      if (const auto forward = loops.find(op->body->forward); forward != loops.end()) {
        for (const Var* read : forward->second->Reads()) NoteRead(*read, position);
      }
      Walk(*op->body, position, loops);
    }
    for (const Block* inner : op->blocks) Walk(*inner, position, loops);
  }
  ++position;
  for (const Var* result : block.results) NoteRead(*result, position);
}

}  // namespace oarlock
