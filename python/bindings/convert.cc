#include <utility>

#include "framework/bools.h"
#include "python/bindings/bindings.h"

namespace oarlock::python {
namespace {

// NumPy's letter.
char KindOf(DType dtype) {
  if (dtype == DType::kBool) return 'b';
  if (dtype == DType::kBFloat16) return 'V';
  if (IsFloat(dtype)) return 'f';
  return dtype == DType::kUInt8 ? 'u' : 'i';
}

// NumPy has no bfloat16. This stands in for it where ml_dtypes is not installed. Unlike a uint16,
// it cannot be mistaken for a number.
py::dtype OpaqueBFloat16() {
  py::list fields;
  fields.append(py::make_tuple("bfloat16", "V2"));
  return py::dtype::from_args(fields);
}

py::dtype BFloat16Type() {
  try {
    return py::dtype::from_args(py::module_::import("ml_dtypes").attr("bfloat16"));
  } catch (const py::error_already_set& error) {
    if (!error.matches(PyExc_ImportError)) throw;
    return OpaqueBFloat16();
  }
}

Attr ToAttr(const std::string& name, const py::handle& value) {
  try {
    if (py::isinstance<py::bool_>(value)) return value.cast<bool>();
    if (py::isinstance<py::str>(value)) return value.cast<std::string>();
    if (py::isinstance<py::array>(value)) return CopyArray(value.cast<py::array>());
    if (PyIndex_Check(value.ptr()) != 0) return value.cast<int64_t>();
    if (py::isinstance<py::sequence>(value)) return value.cast<Ints>();
    return value.cast<double>();
  } catch (const py::cast_error&) {
    Fail(ErrorKind::kType, "the argument '", name, "' cannot be ", std::string(py::repr(value)));
  }
}

}  // namespace

py::dtype NumpyType(DType dtype) {
  if (dtype == DType::kBFloat16) {
    PYBIND11_CONSTINIT static py::gil_safe_call_once_and_store<py::dtype> stored;
    return stored.call_once_and_store_result(BFloat16Type).get_stored();
  }
  return VisitAnyDType(dtype, []<class T>(T) {
    if constexpr (kIsShortFloat<T>) {
      return py::dtype("float16");
    } else {
      return py::dtype::of<T>();
    }
  });
}

std::optional<DType> TypeOf(const py::dtype& dtype, std::optional<DType> expected) {
  if (expected == DType::kBFloat16 && dtype.equal(py::dtype::of<uint16_t>())) return expected;
  for (const DType ours : kDTypes) {
    if (dtype.kind() != KindOf(ours) || dtype.itemsize() != ItemSize(ours)) continue;
    if (ours != DType::kBFloat16 || dtype.equal(NumpyType(ours)) || dtype.equal(OpaqueBFloat16()))
      return ours;
  }
  return std::nullopt;
}

Value ToValue(Var* var) { return var == nullptr ? Value() : var->block->program->ValueOf(var); }
Var* ToVar(Value value) { return value ? &VarOf(value) : nullptr; }

Values ToValues(const Vars& vars) {
  Values values;
  for (Var* var : vars) values.push_back(ToValue(var));
  return values;
}

Vars ToVars(const Values& values) {
  Vars vars;
  for (const Value value : values) vars.push_back(ToVar(value));
  return vars;
}

std::vector<ParameterGradient> ToGradients(const VarPairs& pairs) {
  std::vector<ParameterGradient> gradients;
  gradients.reserve(pairs.size());
  for (const auto& [parameter, gradient] : pairs)
    gradients.push_back({ToValue(parameter), ToValue(gradient)});
  return gradients;
}

py::object CallPython(const py::handle& function, const py::tuple& arguments) {
  PyObject* const result =
      UnlessExiting([&] { return PyObject_Call(function.ptr(), arguments.ptr(), nullptr); });
  if (result == nullptr) throw py::error_already_set();
  return py::reinterpret_steal<py::object>(result);
}

py::array PlainCopy(const py::array& array) {
  const py::dtype given = array.dtype();
  const py::object type =
      given.byteorder() == '>' ? given.attr("newbyteorder")("=") : py::object(given);
  return CallPython(array.attr("astype"), py::make_tuple(type, "C"));
}

std::optional<Tensor> BorrowArray(py::array& array, std::optional<DType> expected) {
  const std::optional<DType> dtype = TypeOf(array.dtype(), expected);
  if (!dtype) return std::nullopt;
  const bool aligned = reinterpret_cast<uintptr_t>(array.data()) % ItemSize(*dtype) == 0;
  if ((array.flags() & py::array::c_style) == 0 || !aligned || array.dtype().byteorder() == '>')
    array = PlainCopy(array);
  // Runs never write to a feed.
  return Tensor::Borrow({*dtype, Shape(array.shape(), array.shape() + array.ndim())},
                        const_cast<void*>(array.data()));
}

Tensor CopyArray(py::array array) {
  const std::optional<Tensor> tensor = BorrowArray(array);
  if (!tensor)
    Fail(ErrorKind::kType, "the type '", std::string(py::str(array.dtype())), "' is not one of ",
         Join(kDTypes));
  Tensor copy = tensor->Clone();
  NormalizeBools(copy);
  return copy;
}

py::array ToArray(const Tensor& tensor) {
  using Storage = std::shared_ptr<std::byte>;
  const py::capsule owner(new Storage(tensor.storage()),
                          [](void* storage) { delete static_cast<Storage*>(storage); });
  return {NumpyType(tensor.dtype()), Ints(tensor.shape()), tensor.data(), owner};
}

py::dict ToArrays(const std::map<std::string, Tensor>& tensors) {
  py::dict arrays;
  for (const auto& [name, tensor] : tensors) arrays[py::str(name)] = ToArray(tensor);
  return arrays;
}

Attrs ToAttrs(const py::dict& given) {
  Attrs attrs;
  for (const auto& [key, value] : given) {
    const auto name = key.cast<std::string>();
    attrs.Set(name, ToAttr(name, value));
  }
  return attrs;
}

py::dict FromAttrs(const Attrs& attrs) {
  py::dict result;
  for (const auto& [name, attr] : attrs) {
    result[py::str(name)] = std::visit(
        []<class T>(const T& value) -> py::object {
          if constexpr (std::is_same_v<T, Tensor>) {
            return ToArray(value.Clone());
          } else {
            return py::cast(value);
          }
        },
        attr);
  }
  return result;
}

}  // namespace oarlock::python
