// The parts of the extension module. It is private: the package `oarlock` is the API.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <optional>
#include <utility>
#include <vector>

#include "framework/attrs.h"
#include "framework/passes/backward.h"
#include "framework/program.h"
#include "framework/tensor.h"

namespace oarlock::python {

namespace py = pybind11;

void BindProgram(py::module_& module);
void BindExecutor(py::module_& module);
void BindFlow(py::module_& module);
void BindInference(py::module_& module);
void BindTrainingState(py::module_& module);
void BindOutline(py::module_& module);
void BindDistributed(py::module_& module);

using Vars = std::vector<Var*>;
// For a part of a Program, which Python keeps alive for as long as it holds the part.
inline constexpr auto kPart = py::return_value_policy::reference;

// Null stands for no value.
Value ToValue(Var* var);
Var* ToVar(Value value);
Values ToValues(const Vars& vars);
Vars ToVars(const Values& values);
// Each parameter, with its gradient.
using VarPairs = std::vector<std::pair<Var*, Var*>>;
std::vector<ParameterGradient> ToGradients(const VarPairs& pairs);

// Whether this thread is inside a function that a run has called.
bool IsInsideRun();
// Takes the GIL, runs the handlers of the signals that have come, and throws what they raise.
void CheckSignals();

// Borrows from `array`, which is first replaced by a copy unless it is dense, aligned and in this
// machine's byte order. Nothing if its type is not one of ours.
std::optional<Tensor> BorrowArray(py::array& array);
Tensor CopyArray(py::array array);
// Shares the tensor's memory.
py::array ToArray(const Tensor& tensor);

Attrs ToAttrs(const py::dict& given);
py::dict FromAttrs(const Attrs& attrs);

}  // namespace oarlock::python

// A vector of unique_ptr claims to be copyable.
template <>
struct pybind11::detail::is_copy_constructible<oarlock::Block> : std::false_type {};
