// The parts of the extension module. It is private: the package `oarlock` is the API.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <optional>
#include <utility>
#include <vector>

#include "framework/passes/backward.h"
#include "framework/program.h"
#include "framework/program/attrs.h"
#include "framework/tensor.h"
#include "python/bindings/gil.h"

namespace oarlock::python {

namespace py = pybind11;

void BindProgram(py::module_& module);
void BindExecutor(py::module_& module);
void BindScope(py::module_& module);
void BindFiles(py::module_& module);
void BindLog();
void BindFlow(py::module_& module);
void BindInference(py::module_& module);
void BindTrainingState(py::module_& module);
void BindOutline(py::module_& module);
void BindDistributed(py::module_& module);

using Names = std::vector<std::string>;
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

// Calls Python code, during which the interpreter may exit.
py::object CallPython(const py::handle& function, const py::tuple& arguments);

py::dtype NumpyType(DType dtype);
// Nothing if it is not one of ours. Paddle holds a bfloat16 as a uint16, so that counts as one
// where one is expected.
std::optional<DType> TypeOf(const py::dtype& dtype, std::optional<DType> expected = {});
// A copy that is dense, aligned and in this machine's byte order.
py::array PlainCopy(const py::array& array);
// Borrows from `array`, which is first replaced by a plain copy if it needs one. Nothing if its
// type is not one of ours.
std::optional<Tensor> BorrowArray(py::array& array, std::optional<DType> expected = {});
Tensor CopyArray(py::array array);
// Shares the tensor's memory.
py::array ToArray(const Tensor& tensor);
py::dict ToArrays(const std::map<std::string, Tensor>& tensors);

Attrs ToAttrs(const py::dict& given);
py::dict FromAttrs(const Attrs& attrs);

}  // namespace oarlock::python

// A vector of unique_ptr claims to be copyable.
template <>
struct pybind11::detail::is_copy_constructible<oarlock::Block> : std::false_type {};

// Python sees a small vector as a list, as it does a std::vector.
template <class T, uint32_t kInline>
struct pybind11::detail::type_caster<oarlock::SmallVector<T, kInline>>
    : list_caster<oarlock::SmallVector<T, kInline>, T> {};
