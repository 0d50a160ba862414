// The algebraic rules that Simplify applies. Only these, the loop passes and SplitLongSums may
// change rounding. A rule looks at a value's producers and never at its readers, so the fetch list
// cannot change what it does.
#pragma once

#include <span>
#include <string_view>

#include "executor/compiler/ir/graph_builder.h"

namespace oarlock {

// The op that a rule is asked to rewrite.
struct Match {
  GraphBuilder& builder;
  const OpDef& def;
  Inputs in;
  const Attrs& attrs;
  const Shape& shape;  // Of its output.
};

struct Rule {
  std::string_view name;
  const OpHandle* op;  // The op to match. If null, the rule matches every op with one of `traits`.
  unsigned traits;
  // Writes the op's replacement and returns it, or returns no value if the rule does not apply.
  Value (*apply)(const Match&);
  // Whether the replacement may round differently from the op. SimplifyExactly skips such rules.
  bool rounds = false;
};

std::span<const Rule> Rules();

// The node that made the value, if it is this op.
const Node* MadeBy(Value value, const OpHandle& op);

// Whether every element is this number, as far as the graph tells.
bool IsFilledWith(const GraphValue* value, double number);

}  // namespace oarlock
