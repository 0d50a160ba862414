// What writes a program's training state.
#include <utility>

#include "operators/training/optimizer.h"
#include "python/bindings/bindings.h"

namespace oarlock::python {
namespace {

// `specials` has the rate factor and the attributes of each parameter's update.
void Apply(const VarPairs& pairs, Program& startup, const std::string& op,
           const StateOptions& options, double rate, const std::string& name,
           const std::map<std::string, std::pair<double, py::dict>>& specials, Var* condition) {
  Optimizer optimizer = MakeOptimizer(op, rate, {}, options);
  optimizer.name = name;
  for (const auto& [parameter, special] : specials)
    optimizer.specials[parameter] = {special.first, ToAttrs(special.second)};
  ApplyGradients(ToGradients(pairs), optimizer, startup, ToValue(condition));
}

// Sets the role of the ops that are appended from now on, and returns the one before.
std::string_view SwapRole(Program& program, std::string_view name) {
  for (const Role role : {Role::kForward, Role::kBackward, Role::kUpdate}) {
    if (Name(role) == name) return Name(std::exchange(program.cursor().role, role));
  }
  Fail(ErrorKind::kValue, "there is no role named '", name, "'");
}

}  // namespace

void BindTrainingState(py::module_& module) {
  constexpr StateOptions kDefault;
  py::class_<StateOptions>(module, "StateOptions")
      .def(py::init<bool, bool, double, bool>(), py::arg("amsgrad") = kDefault.amsgrad,
           py::arg("centered") = kDefault.centered,
           py::arg("initial_accumulator_value") = kDefault.initial_accumulator_value,
           py::arg("lazy_mode") = kDefault.lazy_mode);
  module.def("apply_gradients", Apply);
  module.def("swap_role", SwapRole);
}

}  // namespace oarlock::python
