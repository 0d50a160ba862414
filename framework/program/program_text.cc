// A program as text, for people.
#include <ostream>

#include "framework/program.h"
#include "framework/program/printable.h"

namespace oarlock {
namespace {

std::string NameList(const std::vector<Var*>& vars) {
  return Join(vars, [](const Var* var) { return Printable(var->name); });
}

std::string Declarations(const std::vector<Var*>& vars) {
  return Join(vars,
              [](const Var* var) { return Str(Printable(var->name), ": ", TensorType(*var)); });
}

void PrintOps(std::ostream& out, const Block& block, const std::string& indent) {
  const Op* previous = nullptr;
  for (const auto& op : block.ops) {
    if (!op->source.empty() &&
        (previous == nullptr || op->source != previous->source || op->role != previous->role)) {
      out << indent << "# " << (op->role == Role::kBackward ? "backward of " : "")
          << Printable(op->source) << '\n';
    }
    previous = op.get();
    out << indent << *op;
    for (const Block* body : op->body != nullptr ? std::vector{op->body} : op->blocks) {
      out << " block " << body->index << " (" << Declarations(body->params) << ") {\n";
      PrintOps(out, *body, indent + "  ");
      out << indent << "  yield " << NameList(body->results) << '\n' << indent << '}';
    }
    out << '\n';
  }
}

}  // namespace

std::string_view Name(Role role) {
  constexpr std::array kNames = {"forward", "backward", "update"};
  return kNames[static_cast<int>(role)];
}

std::ostream& operator<<(std::ostream& out, const Op& op) {
  out << Declarations(op.outputs) << " = " << op.def->name << '(' << NameList(op.inputs);
  if (!op.attrs.empty()) out << (op.inputs.empty() ? "" : ", ") << Printable(Str(op.attrs));
  out << ')';
  if (op.force_mirroring) out << ' ' << Attrs{{std::string(kForceMirroring), *op.force_mirroring}};
  return out;
}

std::ostream& operator<<(std::ostream& out, const Program& program) {
  out << "block 0 {\n";
  for (const auto& var : program.vars()) {
    if (!var->is_data && !var->persistable) continue;
    const char* kind = var->is_parameter ? "parameter" : "persistable";
    out << "  " << (var->is_data ? "data" : kind) << ' ' << Declarations({var.get()}) << '\n';
  }
  PrintOps(out, program.root(), "  ");
  return out << "}\n";
}

}  // namespace oarlock
