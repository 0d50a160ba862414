// Writes new ops into the middle of a program.
#pragma once

#include <algorithm>
#include <iterator>

#include "framework/program.h"
#include "framework/program/handles.h"

namespace oarlock::quantizer {

// An op, with the block that holds it.
struct Site {
  Block* block;
  Op* op;
};

// Calls `write`, and moves the ops that it appends so that they run just before the site's op. They
// take that op's line of source.
template <class Write>
auto WriteBefore(const Site& site, const Write& write) {
  auto& ops = site.block->ops;
  const auto count = std::ssize(ops);
  CursorGuard cursor(*site.block->program);
  cursor->block = site.block;
  cursor->source = site.op->source;
  cursor->source_is_fixed = true;
  auto result = write();
  const auto place = std::ranges::find(ops, site.op, &std::unique_ptr<Op>::get);
  std::rotate(place, ops.begin() + count, ops.end());
  return result;
}

// Makes the op give `value` as its only output, in place of what it computed.
inline void Redirect(Op& op, Value value) {
  op.def = &*ops::kAssign;
  op.attrs = op.def->defaults;
  op.inputs = {&VarOf(value)};
  ProgramOf(value).Touch();
}

}  // namespace oarlock::quantizer
