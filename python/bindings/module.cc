#include <cstring>

#include "executor/runtime/thread_pool.h"
#include "framework/flags.h"
#include "framework/float_conversion.h"
#include "framework/registry.h"
#include "operators/cpu/simd/vector_library.h"
#include "operators/interchange/onnx/export/export.h"
#include "python/bindings/bindings.h"

namespace oarlock::python {
namespace {

PyObject* ExceptionFor(ErrorKind kind) {
  switch (kind) {
    case ErrorKind::kValue:
      return PyExc_ValueError;
    case ErrorKind::kType:
      return PyExc_TypeError;
    case ErrorKind::kIndex:
      return PyExc_IndexError;
    case ErrorKind::kFile:
      return PyExc_OSError;
    case ErrorKind::kFileNotFound:
      return PyExc_FileNotFoundError;
    case ErrorKind::kUnsupported:
      return PyExc_NotImplementedError;
    case ErrorKind::kMemory:
      return PyExc_MemoryError;
    case ErrorKind::kInterrupted:
      return PyExc_KeyboardInterrupt;
    default:
      return PyExc_RuntimeError;
  }
}

void Translate(std::exception_ptr thrown) {  // NOLINT(performance-unnecessary-value-param)
  try {
    if (thrown) std::rethrow_exception(thrown);
  } catch (const Error& error) {
    // A path, or a name from a damaged file, need not be UTF-8.
    const auto message = py::reinterpret_steal<py::object>(PyUnicode_DecodeUTF8(
        error.what(), static_cast<Py_ssize_t>(std::strlen(error.what())), "backslashreplace"));
    PyErr_SetObject(ExceptionFor(error.kind()), message.ptr());
  }
}

// The cells of each operator's row in docs/operators.md.
std::map<std::string, std::vector<std::string>> Operators() {
  std::map<std::string, std::vector<std::string>> rows;
  for (const OpDef* def : AllOps()) {
    const char* const kind = def->lowering ? "composite" : def->view ? "view" : "primitive";
    const std::string most = def->max_inputs == kAnyNumber       ? " or more"
                             : def->max_inputs > def->min_inputs ? Str(" to ", def->max_inputs)
                                                                 : "";
    rows[def->name] = {kind, Str(def->min_inputs, most), Str(def->defaults),
                       def->gradient   ? "own"
                       : def->lowering ? "derived"
                                       : ""};
  }
  return rows;
}

}  // namespace

PYBIND11_MODULE(_core, module) {
  PrepareToThrow();
  py::register_local_exception_translator(Translate);
  module.attr("version") = OARLOCK_VERSION;
  module.def("get_flag", GetFlag);
  module.def("set_flag", SetFlag);
  module.def("operators", Operators);
  module.def("load_op_library", LoadOpLibrary);
  module.def(
      "export_onnx",
      [](const std::string& model, const std::string& file) { onnx::ExportFile(model, file); },
      py::call_guard<WithoutGil>());
  module.def("dtypes", [] {
    std::vector<std::string_view> names;
    for (const DType dtype : kDTypes) names.push_back(Name(dtype));
    return names;
  });
  module.def("numpy_type", [](std::string_view name) { return NumpyType(DTypeNamed(name)); });
  module.def("convert_floats", [](py::array array, std::string_view name) {
    return ToArray(ConvertFloats(CopyArray(std::move(array)), DTypeNamed(name)));
  });
  module.def("active_isa", [] { return cpu::LibraryFor(CurrentFlags().isa()).isa; });
  module.def(
      "spin",
      [](int64_t rounds) {
        return cpu::LibraryFor(CurrentFlags().isa()).product(DType::kFloat32).spin(rounds);
      },
      py::call_guard<WithoutGil>());
  BindProgram(module);
  BindScope(module);
  BindExecutor(module);
  BindFiles(module);
  BindLog();
  BindFlow(module);
  BindInference(module);
  BindTrainingState(module);
  BindOutline(module);
  BindDistributed(module);
}

}  // namespace oarlock::python
