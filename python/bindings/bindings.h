// The parts of the extension module. It is private: the package `oarlock` is the API.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <optional>

#include "framework/attrs.h"
#include "framework/tensor.h"

namespace oarlock::python {

namespace py = pybind11;

void BindProgram(py::module_& module);
void BindExecutor(py::module_& module);
void BindTrainingState(py::module_& module);

// Borrows from `array`, which is first replaced by a copy unless it is dense, aligned and in this
// machine's byte order. Nothing if its type is not one of ours.
std::optional<Tensor> BorrowArray(py::array& array);
Tensor CopyArray(py::array array);
// Shares the tensor's memory.
py::array ToArray(const Tensor& tensor);

Attrs ToAttrs(const py::dict& given);
py::dict FromAttrs(const Attrs& attrs);

}  // namespace oarlock::python
