#include <utility>

#include "framework/bools.h"
#include "python/bindings/bindings.h"

namespace oarlock::python {
namespace {

// NumPy's letter.
char KindOf(DType dtype) {
  return VisitAnyDType(dtype, []<class T>(T) {
    return std::is_same_v<T, bool>                                     ? 'b'
           : std::is_floating_point_v<T> || std::is_same_v<T, Float16> ? 'f'
           : std::is_signed_v<T>                                       ? 'i'
                                                                       : 'u';
  });
}

std::optional<DType> TypeOf(const py::dtype& dtype) {
  for (const DType ours : kDTypes) {
    if (dtype.kind() == KindOf(ours) && dtype.itemsize() == ItemSize(ours)) return ours;
  }
  return std::nullopt;
}

py::dtype NumpyType(DType dtype) {
  if (dtype == DType::kFloat16) return py::dtype("float16");
  return VisitAnyDType(dtype, []<class T>(T) {
    return py::dtype::of<std::conditional_t<kIsShortFloat<T>, uint16_t, T>>();
  });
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

std::optional<Tensor> BorrowArray(py::array& array) {
  const std::optional<DType> dtype = TypeOf(array.dtype());
  if (!dtype) return std::nullopt;
  const bool aligned = reinterpret_cast<uintptr_t>(array.data()) % ItemSize(*dtype) == 0;
  if ((array.flags() & py::array::c_style) == 0 || !aligned || array.dtype().byteorder() == '>') {
    array = CallPython(array.attr("astype"), py::make_tuple(NumpyType(*dtype), "C"));
  }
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
