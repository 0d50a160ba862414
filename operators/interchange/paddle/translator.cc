#include "operators/interchange/paddle/translator.h"

#include <algorithm>

#include "operators/interchange/imported.h"
#include "operators/interchange/paddle/arguments.h"

namespace oarlock::paddle {
namespace {

std::map<std::string, Translation>& Translations() {
  static std::map<std::string, Translation> table;
  return table;
}

}  // namespace

Names Words(std::string_view text) {
  Names words;
  for (size_t end = 0; !text.empty(); text.remove_prefix(std::min(end + 1, text.size()))) {
    end = std::min(text.find(' '), text.size());
    words.emplace_back(text.substr(0, end));
  }
  return words;
}

Translated::Translated(std::string_view types, std::string_view inputs, std::string_view outputs,
                       const std::function<Value(Arguments&)>& write) {
  for (const std::string& type : Words(types))
    Translations()[type] = {Words(inputs), Words(outputs), write};
}

const Translation* FindTranslation(const std::string& type) {
  const auto found = Translations().find(type);
  return found != Translations().end() ? &found->second : nullptr;
}

void Translator::Translate(const SourceBlock& block) {
  RequireBlockLimit(program);
  for (size_t index = 0; index < block.ops.size(); ++index) {
    const SourceOp& op = block.ops[index];
    const Translation& translation = *FindTranslation(op.type);
    CursorGuard cursor(program);
    cursor->source = Str("Paddle's op ", index, ", ", op.type);
    cursor->source_is_fixed = true;
    try {
      Arguments arguments(*this, op, translation);
      if (const Value output = translation.write(arguments)) {
        arguments.Set(translation.outputs.front(), {output});
        if (!op.overwritten.empty()) Bind(op.overwritten, {output});
      }
      for (const SourceBlock& inner : op.blocks) ForgetOverwritten(inner);
    } catch (const Error& reason) {
      Fail(reason.kind(), "op ", index, ", ", op.type, ": ", reason.what());
    }
  }
}

void Translator::ForgetOverwritten(const SourceBlock& block) {
  for (const SourceOp& op : block.ops) {
    values_.erase(op.overwritten);
    for (const SourceBlock& inner : op.blocks) ForgetOverwritten(inner);
  }
}

const Values& Translator::ReadList(const std::string& name) const {
  const auto found = values_.find(name);
  if (found == values_.end()) {
    Fail(ErrorKind::kUnsupported, "'", name,
         "' has no value: no op writes it, a block overwrites it without yielding it, or it is an "
         "output that only training needs");
  }
  return found->second;
}

Value Translator::Read(const std::string& name) const {
  const Values& values = ReadList(name);
  Require(values.size() == 1, "'", name, "' is a list, not a tensor");
  return values.front();
}

}  // namespace oarlock::paddle
