// A program of Paddle's, as both of its formats read: the ProgramDesc of Paddle 1 and 2, and the
// JSON of Paddle 3.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "framework/shape.h"

namespace oarlock::paddle {

using Names = std::vector<std::string>;

// The same attribute has different types in different releases, so each is kept in every form.
struct Attribute {
  Ints integers;
  std::vector<double> numbers;
  std::string text;

  void Add(int64_t integer);
  void Add(double number);
};

struct SourceBlock;

struct SourceOp {
  std::string type;
  // A ProgramDesc names the slots. JSON has positions: one slot, "", with "" for what is left out.
  std::map<std::string, Names, std::less<>> inputs;
  std::map<std::string, Names, std::less<>> outputs;
  std::map<std::string, Attribute, std::less<>> attributes;
  std::vector<SourceBlock> blocks;
  std::string overwritten = {};  // In JSON: the input that becomes the first output too, if any.
};

struct SourceBlock {
  Names params;
  std::vector<SourceOp> ops;
  Names results;
};

// Shapes are not always the real ones.
struct Declaration {
  int64_t dtype = 0;  // See PaddleDType.
  Shape shape;
  bool has_sequences = false;  // LoD
};

// An input, an output or a weight: its name for users, and the variable that the ops refer to.
struct Port {
  std::string name;
  std::string variable;
};

struct SourceProgram {
  bool positional = false;
  SourceBlock root;
  std::map<std::string, Declaration> declarations;
  std::vector<Port> feeds;
  std::vector<Port> fetches;
  std::vector<Port> weights;  // In the order of their records.
};

// A loop's block is translated more than once, so the time grows steeply with this.
inline constexpr int kDeepestNesting = 10;

SourceProgram ReadProgramDesc(std::string_view bytes);
SourceProgram ReadJsonProgram(std::string_view text);

// The number that a ProgramDesc has for "float32", "f32" and their like, or -1.
int64_t DTypeNumber(std::string_view name);

}  // namespace oarlock::paddle
