// A program in memory: blocks of ops over named variables. formats/program_desc.h turns it into a
// ProgramDesc and back. A Program is also the Builder that appends to it:
//
//   Program main;
//   Value x = main.Data("x", {-1, 3});
//   Value y = Tanh(x * 2);
#pragma once

#include <cstdint>
#include <deque>
#include <iosfwd>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "framework/program/value.h"
#include "framework/registry.h"

namespace oarlock {

struct Block;
class Program;

// Names are unique in the whole program. An op may write a variable that already has a value.
struct Var : ValueInfo {
  std::string name;
  Block* block = nullptr;
  int index = 0;  // In Program::vars().
  bool is_data = false;
  bool persistable = false;
  bool is_parameter = false;
  bool stop_gradient = false;
  // Set in a startup program. The ops that write this variable without reading it give it its first
  // value.
  bool has_first_value = false;
  // The stamp (see stamp.h) of the variable's declaration. Its copies in clones have the same one.
  uint64_t origin = 0;
  Contents contents = Contents::kAnything;
};

enum class Role : uint8_t { kForward, kBackward, kUpdate };
std::string_view Name(Role role);

// The name that Op::force_mirroring has among an op's attributes in a ProgramDesc.
inline constexpr std::string_view kForceMirroring = "__force_mirroring__";

// When the multiplications in a gradient are replaced by ones in which a gradient of 0 always gives
// 0; see passes/masks.h.
enum class Guard : uint8_t { kNever, kIfLabelsAreIgnored, kAlways };

struct Op {
  const OpDef* def = nullptr;
  std::vector<Var*> inputs;
  std::vector<Var*> outputs;
  Attrs attrs;
  // The step block of a `recurrent` or `recurrent_grad` loop. The attribute "states" counts the
  // states.
  //
  //   the op's inputs:      step count, first states..., sequences...
  //   the block's params:   previous states..., one row of each sequence...
  //   the block's results:  next states..., step outputs...
  //   the op's outputs:     last states..., step outputs stacked over time...
  Block* body = nullptr;
  Role role = Role::kForward;
  int64_t id = 0;      // Unique in the program, and the same in its clones.
  std::string source;  // The user's line: "train.py:41: logits = hidden @ w".
  // Closed blocks, such as the branches of a `cond`. Each is a function of its params and of the
  // outer values that it reads, and only its results leave it. An outer variable that a block
  // overwrites is among the block's results and the op's outputs. The operator's own file says how
  // it calls its blocks.
  std::vector<Block*> blocks = {};
  // If set, it overrides the strategy: true means that backward must recompute this op, and false
  // that it must not.
  std::optional<bool> force_mirroring = {};
  // Whether the op flushes subnormal numbers because it is part of the gradient of a composite with
  // the trait kFlushes.
  bool flushes = false;
  // Which input is a gradient that ignored labels may make 0; see passes/masks.h.
  std::optional<int> gradient_input = {};
  // Set only by the compiler, on a copy of a forward op that stands for the work of recomputing it.
  bool recomputed = false;

  int states() const { return static_cast<int>(attrs.Int("states")); }
  // The inputs, and then the outer variables that its body or its blocks read.
  std::vector<Var*> Reads() const;
};

// A block reads the variables of the blocks around it by name. A gradient block also reads those of
// its forward block, and sees each variable as it was at the end of the matching forward step.
struct Block {
  Program* program = nullptr;
  int index = 0;
  Block* parent = nullptr;
  Block* forward = nullptr;
  std::vector<std::unique_ptr<Op>> ops;
  std::vector<Var*> params;
  std::vector<Var*> results;
  // While a step block is being built: the step's index, if an op has asked for it.
  Var* step_index = nullptr;
  // While the block is being built: whether it runs at most once, and so has no steps.
  bool is_branch = false;

  bool Sees(const Var& var) const;
  // The outer variables, other than params, that the block reads before it writes them.
  std::vector<Var*> Captures() const;
};

class Program final : public Builder {
 public:
  Program();

  // A variable that each run is fed.
  Value Data(const std::string& name, Shape shape, DType dtype = DType::kFloat32,
             const std::source_location& where = std::source_location::current());
  // A variable that lives in the scope. Declaring one again with the same type returns it.
  Value Persistable(const std::string& name, const TensorType& type);

  Values Emit(const OpDef& def, Inputs inputs, Attrs attrs) override;
  void Locate(const std::source_location& where) override;
  // Checks an op and appends it to the current block. The op writes `outputs`; a new variable is
  // created for each output that is null or left out.
  Op& Append(const OpDef& def, std::vector<Var*> inputs, const Attrs& attrs,
             std::vector<Var*> outputs = {}, Block* body = nullptr,
             std::vector<Block*> blocks = {});
  // Appends an op without checking it, for passes that know it to be valid.
  Op& Adopt(Block& block, Op op);

  Var& AddVar(Block& block, std::string name, ValueInfo info);
  // A new variable whose name starts with `stem`.
  Var& AddTemporary(Block& block, const std::string& stem, ValueInfo info);
  void Rename(Var& var, std::string name);
  Block& AddBlock(Block* parent, Block* forward = nullptr);
  Var* FindVar(const std::string& name) const;
  Var& GetVar(const std::string& name) const;
  Value ValueOf(Var* var) { return {this, var}; }

  Block& root() const { return *blocks_.front(); }
  const std::vector<std::unique_ptr<Block>>& blocks() const { return blocks_; }
  const std::vector<std::unique_ptr<Var>>& vars() const { return vars_; }

  // The insertion point: the block that ops are appended to, and the properties that they are
  // given.
  struct Cursor {
    Block* block = nullptr;
    Role role = Role::kForward;
    std::string source;
    bool source_is_fixed = false;  // Set while Locate must not change `source`.
    std::optional<bool> force_mirroring = {};
    bool flushes = false;
    Guard guard = Guard::kIfLabelsAreIgnored;  // For the gradients that are being written.
  };
  Cursor& cursor() { return cursor_; }

  // The name of the loss that AppendBackward was last given, which a checkpoint records.
  const std::string& loss() const { return loss_; }
  void set_loss(std::string name) { loss_ = std::move(name); }

  // Changes with every edit, and is never the same for two programs.
  uint64_t version() const { return version_; }
  void Touch();
  int64_t next_op_id() const { return next_op_id_; }
  void ReserveOpIds(int64_t count) { next_op_id_ = std::max(next_op_id_, count); }

 private:
  std::vector<ValueInfo> CheckOp(Op& op);

  std::vector<std::unique_ptr<Block>> blocks_;
  std::vector<std::unique_ptr<Var>> vars_;
  std::unordered_map<std::string, Var*> names_;
  std::unordered_map<std::string, int64_t> stem_counts_;
  Cursor cursor_;
  std::string loss_;
  uint64_t version_ = 0;
  int64_t next_op_id_ = 0;
};

// Restores a program's cursor when it ends.
class CursorGuard {
 public:
  explicit CursorGuard(Program& program) : program_(program), saved_(program.cursor()) {}
  CursorGuard(const CursorGuard&) = delete;
  CursorGuard& operator=(const CursorGuard&) = delete;
  ~CursorGuard() { program_.cursor() = std::move(saved_); }

  Program::Cursor* operator->() { return &program_.cursor(); }

 private:
  Program& program_;
  Program::Cursor saved_;
};

// For values that were built in a program.
Program& ProgramOf(Value value);
Var& VarOf(Value value);

// Returns `reason` with the op's name, its inputs and the user's line added. `types` overrides the
// inputs' types, for a caller that knows them more exactly than the program does.
Error Blame(const Error& reason, const Op& op, std::span<const TensorType> types = {});

// The file and line of Op::source, without the text of the line.
std::string_view SourcePlace(std::string_view source);

std::ostream& operator<<(std::ostream& out, const Op& op);
std::ostream& operator<<(std::ostream& out, const Program& program);

}  // namespace oarlock
