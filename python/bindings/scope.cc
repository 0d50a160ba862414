// Scopes. Whatever may wait for a run lets go of the GIL first, since the run may need it.
#include "framework/scope.h"

#include <utility>

#include "framework/platform/fork.h"
#include "framework/random_state.h"
#include "python/bindings/bindings.h"

namespace oarlock::python {
namespace {

py::dict GetValues(const Scope& scope, Names names) {
  NamedTensors copies;
  {
    const WithoutGil released;
    copies = scope.FindAll(std::move(names), CheckSignals);
  }
  return ToArrays(copies);
}

void SetValues(Scope& scope, const std::map<std::string, py::array>& values, bool outlast_startup) {
  NamedTensors copies;
  for (const auto& [name, value] : values) copies[name] = CopyArray(value);
  const WithoutGil released;
  scope.SetAll(std::move(copies), CheckSignals, outlast_startup);
}

void EraseValues(Scope& scope, const Names& names) {
  NamedTensors empty;
  for (const std::string& name : names) empty[name] = {};
  const WithoutGil released;
  scope.SetAll(std::move(empty), CheckSignals);
}

// The state that the next run would draw from.
py::array RandomState(const Scope& scope) {
  const py::dict found = GetValues(scope, {std::string(kRandomState)});
  if (!found.empty()) return (*found.begin()).second.cast<py::array>();
  const int64_t stream = [&] {
    const auto lock = LockTables();
    return StreamWhileLocked(scope);
  }();
  return ToArray(NewRandomState(kRandomState, stream));
}

// An empty scope with the random stream of another.
std::unique_ptr<Scope> Scratch(const Scope& like) {
  const auto lock = LockTables();
  return std::make_unique<Scope>(like.random_stream);
}

}  // namespace

void BindScope(py::module_& module) {
  py::class_<Scope>(module, "Scope")
      .def(py::init())
      .def("names", &Scope::Names)
      .def("has", &Scope::Has)
      .def("get", GetValues)
      .def("set", SetValues, py::arg("values"), py::arg("outlast_startup") = true)
      .def("erase", EraseValues)
      .def("scratch", Scratch)
      .def("random_state", RandomState)
      .def(
          "seed", [](Scope& scope, int64_t seed) { Seed(seed, scope); },
          py::call_guard<WithoutGil>());
}

}  // namespace oarlock::python
