// The predictor. Whatever may wait for its lock lets go of the GIL first, since a thread that holds
// the lock needs the GIL to release a shared array.
#include <pybind11/stl/filesystem.h>

#include "executor/predictor/predictor.h"
#include "executor/profiler.h"
#include "framework/float_conversion.h"
#include "python/bindings/bindings.h"

namespace oarlock::python {
namespace {

using inference::Predictor;
using inference::TensorHandle;

DType CheckedType(const py::array& array, const TensorHandle& handle) {
  const py::dtype given = array.dtype();
  const std::optional<DType> dtype = TypeOf(given, handle.type());
  if (dtype && AreInterchangeable(*dtype, handle.type())) return *dtype;
  Fail(ErrorKind::kType, "'", handle.name(), "' must be ", handle.declared(), ", but it was given ",
       std::string(py::str(given)), Shape(array.shape(), array.shape() + array.ndim()));
}

// Whether each element can be read as a C++ number.
bool HasPlainElements(const py::array& array) {
  const auto aligned = [&](py::ssize_t bytes) { return bytes % array.itemsize() == 0; };
  return array.dtype().attr("isnative").cast<bool>() &&
         aligned(reinterpret_cast<py::ssize_t>(array.data())) &&
         std::all_of(array.strides(), array.strides() + array.ndim(), aligned);
}

void CopyIntoHandle(TensorHandle& handle, py::array array) {
  const DType dtype = CheckedType(array, handle);
  if (!HasPlainElements(array)) array = PlainCopy(array);
  Layout layout{Shape(array.shape(), array.shape() + array.ndim()), {}};
  for (int axis = 0; axis < array.ndim(); ++axis)
    layout.strides.push_back(array.strides(axis) / array.itemsize());
  const void* const data = array.data();
  const WithoutGil released;
  handle.CopyFromCpu(data, dtype, layout);
}

void ShareWithHandle(TensorHandle& handle, const py::array& array) {
  const DType dtype = CheckedType(array, handle);
  Require((array.flags() & py::array::c_style) != 0 && HasPlainElements(array), "'", handle.name(),
          "' can share only an array that is C-contiguous, aligned and in this machine's byte "
          "order; use copy_from_cpu");
  // Runs never write to an input.
  std::shared_ptr<std::byte> data(static_cast<std::byte*>(const_cast<void*>(array.data())),
                                  [owner = array.inc_ref()](std::byte*) {
                                    const WithGil held;
                                    owner.dec_ref();
                                  });
  const Shape shape(array.shape(), array.shape() + array.ndim());
  const WithoutGil released;
  handle.ShareExternalData(Tensor::Share({dtype, shape}, std::move(data)));
}

py::array CopyOutOfHandle(const TensorHandle& handle) {
  Tensor copy;
  {
    const WithoutGil released;
    copy = handle.value().Clone();
  }
  return ToArray(copy);
}

py::list RunOnArrays(Predictor& predictor, std::vector<py::array> arrays, Profiler* profiler) {
  const std::span<const TensorHandle> handles = predictor.inputs();
  std::vector<Tensor> inputs;
  inputs.reserve(arrays.size());
  for (size_t i = 0; i < arrays.size(); ++i) {
    // The run itself reports a wrong number of arrays.
    std::optional<DType> dtype;
    if (arrays.size() == handles.size()) dtype = CheckedType(arrays[i], handles[i]);
    inputs.push_back(BorrowArray(arrays[i], dtype).value_or(Tensor()));
  }
  std::vector<Tensor> outputs;
  {
    const WithoutGil released;
    outputs = predictor.Run(inputs, profiler);
  }
  py::list results;
  for (const Tensor& output : outputs) results.append(ToArray(output));
  return results;
}

// Python's bytes never change, so the config needs no copy while it keeps them alive.
void ShareModelBytes(inference::Config& config, const py::bytes& program, const py::bytes& params) {
  config.ShareModelBuffer({.program = program, .params = params});
}

// Text from a model's file, with U+FFFD for bytes that are not UTF-8.
py::str ModelText(const std::string& bytes) {
  PyObject* const text = PyUnicode_DecodeUTF8(bytes.data(), std::ssize(bytes), "replace");
  if (text == nullptr) throw py::error_already_set();
  return py::reinterpret_steal<py::str>(text);
}

// The name, the element type and the declared shape of each handle.
py::list PortTypes(std::span<const TensorHandle> handles) {
  py::list ports;
  for (const TensorHandle& handle : handles) {
    py::list shape;
    for (const int64_t size : handle.declared().shape) shape.append(size);
    ports.append(py::make_tuple(ModelText(handle.name()), Name(handle.type()), shape));
  }
  return ports;
}

py::dict MetadataFields(const Predictor& predictor) {
  const ModelMetadata& metadata = predictor.GetModelMeta();
  py::dict custom;
  for (const auto& [key, value] : metadata.custom_metadata_map)
    custom[ModelText(key)] = ModelText(value);
  py::dict fields;
  for (const auto& [name, member] : kMetadataTexts) fields[name] = ModelText(metadata.*member);
  fields["version"] = metadata.version;
  fields["custom_metadata_map"] = custom;
  return fields;
}

}  // namespace

void BindInference(py::module_& module) {
  using inference::Config;
  const py::call_guard<WithoutGil> without_gil;

  py::class_<Config>(module, "PredictorConfig")
      .def(py::init<std::filesystem::path, std::filesystem::path>())
      .def("share_model_buffer", ShareModelBytes, py::keep_alive<1, 2>(), py::keep_alive<1, 3>())
      .def("set_threads", &Config::SetCpuMathLibraryNumThreads)
      .def("enable_use_gpu", &Config::EnableUseGpu)
      .def("switch_ir_optim", &Config::SwitchIrOptim)
      .def("enable_onnxruntime", &Config::EnableONNXRuntime)
      .def("enable_ort_optimization", &Config::EnableORTOptimization);

  py::class_<TensorHandle>(module, "TensorHandle")
      .def("name", &TensorHandle::name)
      .def("dtype", [](const TensorHandle& handle) { return Name(handle.type()); })
      .def(
          "shape", [](const TensorHandle& handle) { return Ints(handle.shape()); }, without_gil)
      .def(
          "reshape", [](TensorHandle& handle, const Ints& shape) { handle.Reshape(shape); },
          without_gil)
      .def("copy_from", CopyIntoHandle)
      .def("share", ShareWithHandle)
      .def("copy", CopyOutOfHandle);

  py::class_<Predictor>(module, "Predictor")
      .def("input_names", &Predictor::GetInputNames)
      .def("output_names", &Predictor::GetOutputNames)
      .def("input", &Predictor::GetInputHandle)
      .def("output", &Predictor::GetOutputHandle)
      .def("input_types", [](const Predictor& predictor) { return PortTypes(predictor.inputs()); })
      .def("output_types",
           [](const Predictor& predictor) { return PortTypes(predictor.outputs()); })
      .def("metadata", MetadataFields)
      .def("run", py::overload_cast<Profiler*>(&Predictor::Run), without_gil)
      .def("run_on", RunOnArrays)
      .def("clone", &Predictor::Clone, without_gil)
      .def("shrink", &Predictor::TryShrinkMemory, without_gil);
  module.def("create_predictor", inference::CreatePredictor, without_gil);
}

}  // namespace oarlock::python
