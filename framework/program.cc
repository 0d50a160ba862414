#include "framework/program.h"

#include <algorithm>
#include <unordered_set>

#include "framework/limits.h"
#include "framework/passes/masks.h"
#include "framework/program/inference.h"
#include "framework/program/loop.h"
#include "framework/random_state.h"
#include "framework/stamp.h"

namespace oarlock {
namespace {

constexpr size_t kInputsShown = 6;

}  // namespace

namespace {

bool IsInside(const Block& inner, const Block& outer) {
  return inner.parent != nullptr && (inner.parent == &outer || IsInside(*inner.parent, outer));
}

}  // namespace

std::vector<Var*> Op::Reads() const {
  std::vector<Var*> reads = inputs;
  std::unordered_set<const Var*> captured;
  for (const Block* block : blocks) {
    for (Var* var : block->Captures()) {
      if (captured.insert(var).second) reads.push_back(var);
    }
  }
  if (body == nullptr) return reads;
  std::unordered_set<const Var*> seen(body->params.begin(), body->params.end());
  const auto add = [&](Var* var) {
    // A gradient loop inside the body reads the variables of a forward loop beside it.
    if (var->block != body && !IsInside(*var->block, *body) && seen.insert(var).second)
      reads.push_back(var);
  };
  for (const auto& op : body->ops) {
    for (Var* var : op->Reads()) add(var);
  }
  for (Var* var : body->results) add(var);
  return reads;
}

bool Block::Sees(const Var& var) const {
  for (const Block* block = this; block != nullptr; block = block->parent) {
    if (var.block == block || var.block == block->forward) return true;
  }
  return false;
}

std::vector<Var*> Block::Captures() const {
  std::vector<Var*> captures;
  std::unordered_set<const Var*> seen(params.begin(), params.end());
  const auto add = [&](Var* var) {
    if (parent->Sees(*var) && seen.insert(var).second) captures.push_back(var);
  };
  for (const auto& op : ops) {
    for (Var* var : op->Reads()) add(var);
    seen.insert(op->outputs.begin(), op->outputs.end());
  }
  for (Var* var : results) add(var);
  return captures;
}

Program::Program() { cursor_.block = &AddBlock(nullptr); }

Value Program::Data(const std::string& name, Shape shape, DType dtype,
                    const std::source_location& where) {
  Locate(where);
  RequireWithinLimits(shape, "data: '", name, "'");
  for (const int64_t size : shape) {
    Require(size >= kUnknownSize, "data: '", name, "' cannot have the shape ", shape);
  }
  Var& var = AddVar(root(), name, {{dtype, std::move(shape)}});
  var.is_data = true;
  if (!IsFloat(dtype)) var.contents = Contents::kFinite;
  var.stop_gradient = true;
  return ValueOf(&var);
}

Value Program::Persistable(const std::string& name, const TensorType& type) {
  Require(type.shape.IsKnown(), "'", name, "' is persistable, so its shape cannot be ", type.shape);
  RequireWithinLimits(type.shape, "'", name, "'");
  const TensorType random_state = {DType::kInt64, {2}};
  Require(!IsRandomState(name) || type == random_state, "the name '", name,
          "' is reserved for a random state, of ", random_state);
  if (Var* var = FindVar(name); var != nullptr && var->persistable) {
    const TensorType& old = *var;
    Require(old == type, "'", name, "' is already ", old, ", so it cannot be ", type);
    return ValueOf(var);
  }
  Var& var = AddVar(root(), name, {type});
  var.persistable = true;
  var.contents = Contents::kFixed;
  var.stop_gradient = true;
  return ValueOf(&var);
}

Values Program::Emit(const OpDef& def, Inputs inputs, Attrs attrs) {
  std::vector<Var*> vars;
  for (const Value input : inputs) vars.push_back(&VarOf(input));
  Values outputs;
  for (Var* var : Append(def, std::move(vars), attrs).outputs) outputs.push_back(ValueOf(var));
  return outputs;
}

void Program::Locate(const std::source_location& where) {
  const std::string_view file = where.file_name();
  // Functions of the library call each other; the line that matters is the one that called in.
  const bool ours =
      file.starts_with("oarlock/framework/") || file.starts_with("oarlock/operators/");
  if (!cursor_.source_is_fixed && !ours) cursor_.source = Str(file, ':', where.line());
}

std::vector<ValueInfo> Program::CheckOp(Op& op) {
  op.attrs = op.def->Check(op.inputs.size(), op.attrs);
  const auto check_reach = [&](const Var& var) {
    Require(var.block->program == this, "'", var.name, "' belongs to another program");
    Require(cursor_.block->Sees(var), "'", var.name,
            "' was made inside a branch, a loop's body or a step block, and leaves it only as one "
            "of its results");
  };
  Values inputs;
  for (Var* var : op.inputs) {
    check_reach(*var);
    inputs.push_back(ValueOf(var));
  }
  Require(op.def->Is(kLoop) == (op.body != nullptr), "a block must go with a loop");
  Require(!op.def->block_rule == op.blocks.empty(),
          op.blocks.empty() ? "it cannot be built without its blocks" : "it takes no block");
  for (const Block* block : op.blocks) {
    for (const Var* result : block->results) {
      Require(block->Sees(*result), "the result '", result->name, "' is not a value of its block");
    }
  }
  auto types = op.body != nullptr   ? InferLoop(op)
               : op.def->block_rule ? op.def->block_rule(op)
                                    : InferOutputs(*op.def, inputs, op.attrs);
  Require(op.outputs.size() <= types.size(), "it has only ", types.size(), " outputs");
  op.outputs.resize(types.size());
  for (size_t i = 0; i < types.size(); ++i) {
    const Var* var = op.outputs[i];
    if (var == nullptr) continue;
    check_reach(*var);
    if (!Compatible(*var, types[i])) {
      Fail(var->dtype == types[i].dtype ? ErrorKind::kValue : ErrorKind::kType, "'", var->name,
           "' is ", TensorType(*var), " and cannot be given ", TensorType(types[i]));
    }
  }
  return types;
}

Op& Program::Append(const OpDef& def, std::vector<Var*> inputs, const Attrs& attrs,
                    std::vector<Var*> outputs, Block* body, std::vector<Block*> blocks) {
  Op op{&def,
        std::move(inputs),
        std::move(outputs),
        attrs,
        body,
        cursor_.role,
        next_op_id_,
        cursor_.source,
        std::move(blocks),
        cursor_.force_mirroring,
        cursor_.flushes};
  std::vector<ValueInfo> types;
  try {
    types = CheckOp(op);
  } catch (const Error& reason) {
    throw Blame(reason, op);
  }
  const Contents contents = ContentsOfResults(op);
  for (size_t i = 0; i < types.size(); ++i) {
    Var*& var = op.outputs[i];
    if (var == nullptr) {
      var = &AddTemporary(*cursor_.block, def.name, std::move(types[i]));
      var->contents = Contents::kFixed;
    } else {
      var->known = {};
    }
    MayHold(*var, contents);
  }
  return Adopt(*cursor_.block, std::move(op));
}

Op& Program::Adopt(Block& block, Op op) {
  Touch();
  ReserveOpIds(op.id + 1);
  return *block.ops.emplace_back(std::make_unique<Op>(std::move(op)));
}

Var& Program::AddVar(Block& block, std::string name, ValueInfo info) {
  Require(!name.empty(), "a variable needs a name");
  Require(!names_.contains(name), "the program already has a variable named '", name, "'");
  info.shape.Count();  // Rejects a shape that is too large.
  Touch();
  const int index = static_cast<int>(vars_.size());
  Var& var = *vars_.emplace_back(new Var{std::move(info), std::move(name), &block, index});
  var.origin = version_;
  names_.emplace(var.name, &var);
  return var;
}

Var& Program::AddTemporary(Block& block, const std::string& stem, ValueInfo info) {
  int64_t& count = stem_counts_[stem];
  std::string name;
  do {
    name = stem + ".tmp_" + std::to_string(count++);
  } while (names_.contains(name));
  return AddVar(block, std::move(name), std::move(info));
}

void Program::Rename(Var& var, std::string name) {
  Require(names_.emplace(name, &var).second, "the program already has a variable named '", name,
          "'");
  Touch();
  names_.erase(std::exchange(var.name, std::move(name)));
}

Block& Program::AddBlock(Block* parent, Block* forward) {
  Touch();
  Block& block = *blocks_.emplace_back(std::make_unique<Block>());
  block.program = this;
  block.index = static_cast<int>(blocks_.size()) - 1;
  block.parent = parent;
  block.forward = forward;
  return block;
}

Var* Program::FindVar(const std::string& name) const {
  const auto found = names_.find(name);
  return found == names_.end() ? nullptr : found->second;
}

Var& Program::GetVar(const std::string& name) const {
  Var* var = FindVar(name);
  if (var == nullptr) Fail(ErrorKind::kValue, "the program has no variable named '", name, "'");
  return *var;
}

void Program::Touch() { version_ = NewStamp(); }

Program& ProgramOf(Value value) {
  auto* program = value ? dynamic_cast<Program*>(&value.builder()) : nullptr;
  if (program == nullptr) Fail(ErrorKind::kValue, "a variable of a program is needed");
  return *program;
}

Var& VarOf(Value value) {
  ProgramOf(value);
  return static_cast<Var&>(value.info());
}

std::string_view SourcePlace(std::string_view source) {
  for (size_t colon = source.find(':'); colon != std::string_view::npos;
       colon = source.find(':', colon + 1)) {
    const size_t end = source.find_first_not_of("0123456789", colon + 1);
    if (end > colon + 1 && end < source.size() && source.substr(end).starts_with(": "))
      return source.substr(0, end);
  }
  return source;
}

Error Blame(const Error& reason, const Op& op, std::span<const TensorType> types) {
  std::ostringstream text;
  text << op.def->name << ": " << reason.what();
  const size_t shown = std::min(op.inputs.size(), kInputsShown);
  for (size_t i = 0; i < shown; ++i) {
    const char* separator = i + 1 == op.inputs.size() ? " and " : ", ";
    text << (i == 0 ? ": " : separator) << "'" << op.inputs[i]->name << "' is "
         << (i < types.size() ? types[i] : *op.inputs[i]);
  }
  if (shown < op.inputs.size()) text << " and " << op.inputs.size() - shown << " more";
  text << '.';
  if (!op.source.empty()) {
    text << (op.role == Role::kBackward ? "\n  in the gradient of the op built at "
                                        : "\n  built at ")
         << op.source;
  }
  return {reason.kind(), text.str()};
}

}  // namespace oarlock
