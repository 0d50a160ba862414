#include "executor/compiler/ir/calls.h"

#include <ostream>

namespace oarlock {
namespace {

const char* KindName(Group::Kind kind) {
  switch (kind) {
    case Group::Kind::kSingle:
      return "single";
    case Group::Kind::kTiles:
      return "tiles";
    case Group::Kind::kProduct:
      return "product";
    case Group::Kind::kPack:
      return "pack";
    case Group::Kind::kLoop:
      return "loop";
    case Group::Kind::kBranch:
      return "branch";
    case Group::Kind::kWhile:
      return "while";
    case Group::Kind::kLayer:
      return "layer";
    case Group::Kind::kDynamic:
      break;
  }
  return "dynamic call";
}

// Each is written as "b3+16[4, 8]/[0, 1]": the buffer, the offset unless it is 0, the shape, and
// the strides unless they are dense.
std::string OperandsText(const std::vector<Operand>& operands) {
  return Join(operands, [](const Operand& operand) {
    const Layout& layout = operand.layout;
    return Str('b', operand.buffer, layout.offset == 0 ? "" : Str('+', layout.offset), layout.shape,
               layout.IsDense() ? "" : Str("/[", Join(layout.strides), ']'));
  });
}

std::string BuffersText(const std::vector<int>& buffers) {
  return Join(buffers, [](int buffer) { return Str('b', buffer); });
}

void PrintCalls(std::ostream& out, const CallBlock& block, const std::string& indent) {
  out << '(' << BuffersText(block.params) << ") {\n";
  for (const Group& group : block.groups) {
    out << indent << "  " << KindName(group.kind) << ':';
    for (const PrimitiveCall& call : group.calls) {
      out << '\n'
          << indent << "    " << OperandsText(call.outputs) << " = "
          << (call.def != nullptr ? call.def->name : "pack") << '(' << OperandsText(call.inputs)
          << ')';
    }
    if (group.nested != nullptr)
      out << ' ' << OperandsText(group.nested->outputs) << " from "
          << OperandsText(group.nested->inputs);
    for (const CallBlock& inner : group.blocks()) PrintCalls(out << ' ', inner, indent + "  ");
    out << '\n';
  }
  out << indent << "  yield " << BuffersText(block.results) << '\n' << indent << '}';
}

}  // namespace

std::ostream& operator<<(std::ostream& out, const CallGraph& calls) {
  PrintCalls(out, calls.root, "");
  return out << '\n';
}

}  // namespace oarlock
