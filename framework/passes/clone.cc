#include "framework/passes/clone.h"

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "framework/program/handles.h"

namespace oarlock {
namespace {

// Selects the ops to copy: those whose role is at most `last`, and the backward ops whose results
// the selected ops read, as a gradient penalty does, or whose blocks they are the gradients of.
class Selection {
 public:
  Selection(const Program& program, Role last) { Mark(program.root(), last); }

  bool Holds(const Op& op) const { return ops_.contains(&op); }
  void Drop(const Op& op) { ops_.erase(&op); }

 private:
  void Mark(const Block& block, Role last) {
    read_.insert(block.results.begin(), block.results.end());
    differentiated_.insert(block.forward);
    for (auto at = block.ops.rbegin(); at != block.ops.rend(); ++at) {
      const Op& op = **at;
      const auto is_read = [&](const Var* var) { return read_.contains(var); };
      const auto is_differentiated = [&](const Block* inner) {
        return inner != nullptr && differentiated_.contains(inner);
      };
      const bool is_needed = std::ranges::any_of(op.outputs, is_read) ||
                             is_differentiated(op.body) ||
                             std::ranges::any_of(op.blocks, is_differentiated);
      if (op.role > last && (op.role != Role::kBackward || !is_needed)) continue;
      ops_.insert(&op);
      read_.insert(op.inputs.begin(), op.inputs.end());
      if (op.body != nullptr) Mark(*op.body, std::max(last, op.role));
      for (const Block* inner : op.blocks) Mark(*inner, std::max(last, op.role));
    }
  }

  std::unordered_set<const Op*> ops_;
  std::unordered_set<const Var*> read_;
  std::unordered_set<const Block*> differentiated_;
};

void CopyOps(ProgramCopier& copier, const Block& block, const Selection& chosen, bool for_test) {
  Block& copy = *copier.Copy(&block);
  copy.params = copier.Copy(block.params);
  copy.results = copier.Copy(block.results);
  for (const auto& op : block.ops) {
    if (!chosen.Holds(*op)) continue;
    if (op->body != nullptr) CopyOps(copier, *op->body, chosen, for_test);
    for (const Block* inner : op->blocks) CopyOps(copier, *inner, chosen, for_test);
    Op& copied = copier.Copy(*op, block);
    if (for_test && op->def->for_test) op->def->for_test(copied);
  }
}

}  // namespace

ProgramCopier::ProgramCopier(const Program& source)
    : copy_(std::make_unique<Program>()),
      vars_(source.vars().size()),
      blocks_(source.blocks().size()) {
  blocks_.front() = &copy_->root();
  copy_->ReserveOpIds(source.next_op_id());
}

Var* ProgramCopier::Copy(const Var* var) {
  Var*& copy = vars_[var->index];
  if (copy != nullptr) return copy;
  // In a test clone, the for_test rule of an earlier op may have declared the variable already.
  copy = copy_->FindVar(var->name);
  if (copy == nullptr) copy = &copy_->AddVar(*Copy(var->block), var->name, *var);
  copy->is_data = var->is_data;
  copy->persistable = var->persistable;
  copy->is_parameter = var->is_parameter;
  copy->stop_gradient = var->stop_gradient;
  copy->has_first_value = var->has_first_value;
  copy->origin = var->origin;
  copy->contents = var->contents;
  return copy;
}

std::vector<Var*> ProgramCopier::Copy(const std::vector<Var*>& vars) {
  std::vector<Var*> copies;
  copies.reserve(vars.size());
  for (const Var* var : vars) copies.push_back(Copy(var));
  return copies;
}

Block* ProgramCopier::Copy(const Block* block) {
  if (block == nullptr) return nullptr;
  Block*& copy = blocks_[block->index];
  if (copy == nullptr) {
    Block* parent = Copy(block->parent);
    copy = &copy_->AddBlock(parent, Copy(block->forward));
  }
  return copy;
}

Op& ProgramCopier::Copy(Op op, const Block& block) {
  op.inputs = Copy(op.inputs);
  op.outputs = Copy(op.outputs);
  op.body = Copy(op.body);
  for (Block*& inner : op.blocks) inner = Copy(inner);
  return copy_->Adopt(*Copy(&block), std::move(op));
}

std::unique_ptr<Program> Clone(const Program& program) {
  ProgramCopier copier(program);
  for (const auto& var : program.vars()) {
    if (var->block == &program.root()) copier.Copy(var.get());
  }
  CopyOps(copier, program.root(), {program, Role::kUpdate}, false);
  auto copy = copier.Finish();
  copy->set_loss(program.loss());
  return copy;
}

std::unique_ptr<Program> CloneRange(const Program& program, int64_t first, int64_t last) {
  Selection chosen(program, Role::kUpdate);
  ProgramCopier copier(program);
  std::unordered_set<const Var*> from_earlier_ops;
  for (const auto& op : program.root().ops) {
    if (op->id < first) from_earlier_ops.insert(op->outputs.begin(), op->outputs.end());
    if (op->id < first || op->id >= last) chosen.Drop(*op);
  }
  CopyOps(copier, program.root(), chosen, false);
  auto copy = copier.Finish();
  for (const Var* var : from_earlier_ops) {
    if (Var* read = copy->FindVar(var->name); read != nullptr && !read->persistable)
      read->is_data = true;
  }
  for (const auto& block : copy->blocks()) {
    for (const auto& op : block->ops) {
      if (op->def == ops::kRandomKey) op->attrs.Set("stream", op->attrs.Int("stream") - first);
    }
  }
  return copy;
}

std::unique_ptr<Program> CloneForTest(const Program& program, Role last) {
  ProgramCopier copier(program);
  for (const auto& var : program.vars()) {
    if (var->is_data || var->is_parameter) copier.Copy(var.get());
  }
  CopyOps(copier, program.root(), {program, last}, true);
  return copier.Finish();
}

}  // namespace oarlock
