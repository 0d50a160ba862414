// Writes our ops for Paddle's, one at a time. The table of translations is in ops/:
//
//   const Translated kClip("clip", "X Min Max", "Out", [](Arguments& op) { ... });
//
// That is the op's spellings; the slots that its inputs and its outputs have by position in JSON;
// and what to write. Slots go by their names in a ProgramDesc. A last one that ends in "..." takes
// all that is left.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "framework/program.h"
#include "operators/interchange/paddle/program.h"

namespace oarlock::paddle {

class Arguments;

struct Translation {
  Names inputs;
  Names outputs;
  // Returns the first output, or no value if it has set the outputs itself.
  std::function<Value(Arguments&)> write;
};

// Adds to the table when the library loads.
struct Translated {
  Translated(std::string_view types, std::string_view inputs, std::string_view outputs,
             const std::function<Value(Arguments&)>& write);
};

const Translation* FindTranslation(const std::string& type);

Names Words(std::string_view text);

class Translator {
 public:
  Translator(const SourceProgram& source, Program& program) : source(source), program(program) {}

  // Writes the block at the program's cursor. An inner block is translated by a copy of the
  // translator, so that its names are not visible outside it.
  void Translate(const SourceBlock& block);

  // A variable of JSON may be a list of tensors.
  void Bind(const std::string& name, Values values) { values_[name] = std::move(values); }
  bool IsBound(const std::string& name) const { return values_.contains(name); }
  const Values& ReadList(const std::string& name) const;
  Value Read(const std::string& name) const;

  const SourceProgram& source;
  Program& program;

 private:
  // What a block of JSON changes in place does not leave it, so a later read must be refused.
  void ForgetOverwritten(const SourceBlock& block);

  std::map<std::string, Values> values_;
};

}  // namespace oarlock::paddle
