// What writes a program's training state, reads it from a file, or cuts it away.
#include <pybind11/stl/filesystem.h>

#include <utility>

#include "framework/formats/file.h"
#include "framework/model.h"
#include "framework/passes/clone.h"
#include "framework/passes/prune.h"
#include "operators/training/optimizer.h"
#include "python/bindings/bindings.h"

namespace oarlock::python {
namespace {

using Names = std::vector<std::string>;

void Apply(const VarPairs& pairs, Program& startup, const std::string& op, const Names& states,
           double first_state, double rate, const std::string& name,
           const std::map<std::string, std::pair<double, py::dict>>& specials, Var* due) {
  Optimizer optimizer{.op = op,
                      .attrs = {},
                      .states = states,
                      .learning_rate = rate,
                      .name = name,
                      .first_state = first_state};
  for (const auto& [parameter, special] : specials)
    optimizer.specials[parameter] = {special.first, ToAttrs(special.second)};
  ApplyGradients(ToGradients(pairs), optimizer, startup, ToValue(due));
}

// Sets the role of the ops that are appended from now on, and returns the one before.
std::string_view SwapRole(Program& program, std::string_view name) {
  for (const Role role : {Role::kForward, Role::kBackward, Role::kUpdate}) {
    if (Name(role) == name) return Name(std::exchange(program.cursor().role, role));
  }
  Fail(ErrorKind::kValue, "there is no role named '", name, "'");
}

py::dict ReadValues(const std::filesystem::path& path) {
  const Model model = LoadModel(path, ModelKind::kCheckpoint);
  py::dict values;
  for (const auto& [name, tensor] : model.values) values[py::str(name)] = ToArray(tensor);
  return values;
}

std::unique_ptr<Program> CutForInference(const Program& program, const Names& feeds,
                                         const Names& fetches) {
  return Prune(*CloneForTest(program, Role::kBackward),
               {.fetches = fetches, .cuts = feeds, .keep_writes = false});
}

}  // namespace

void BindTrainingState(py::module_& module) {
  module.def("apply_gradients", Apply);
  module.def("swap_role", SwapRole);
  module.def("read_values", ReadValues);
  module.def("replace_file", [](const std::filesystem::path& path, std::string_view bytes) {
    ReplaceFile(path, {std::as_bytes(std::span(bytes))});
  });
  module.def("cut_for_inference", CutForInference);
}

}  // namespace oarlock::python
