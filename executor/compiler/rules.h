// The algebraic rules that Simplify applies. Only these, and the loop passes, may change rounding.
// They look at what a value is made from and never at who reads it, so the fetch list cannot sway
// them.
#pragma once

#include <span>
#include <string_view>

#include "executor/compiler/graph_builder.h"

namespace oarlock {

// An op that is about to be written.
struct Match {
  GraphBuilder& builder;
  const OpDef& def;
  Inputs in;
  const Attrs& attrs;
  const Shape& shape;  // Of its output.
};

struct Rule {
  std::string_view name;
  std::string_view op;  // Empty for each op with one of these traits.
  unsigned traits;
  // Writes what stands for the op, or returns no value.
  Value (*apply)(const Match&);
  bool rounds = false;  // Otherwise than the op did.
};

std::span<const Rule> Rules();

// Whether every element is this number, as far as the graph tells.
bool IsFilledWith(const Item* item, double number);

}  // namespace oarlock
