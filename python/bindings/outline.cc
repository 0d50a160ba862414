// What `oarlock inspect` shows.
#include "operators/interchange/outline.h"

#include <pybind11/stl/filesystem.h>

#include "operators/interchange/load.h"
#include "operators/interchange/onnx/import/node.h"
#include "python/bindings/bindings.h"

namespace oarlock::python {
namespace {

py::str Readable(const std::string& bytes) {
  return py::bytes(bytes).attr("decode")("utf-8", "replace");
}

template <class Item, class Convert>
py::list ListOf(const std::vector<Item>& items, const Convert& convert) {
  py::list list;
  for (const Item& item : items) list.append(convert(item));
  return list;
}

py::tuple OutlineTuple(const Outline& outline) {
  const auto port = [](const Outline::Port& each) {
    return py::make_tuple(Readable(each.name), Readable(each.type), Readable(each.value));
  };
  const auto node = [](const Outline::Node& each) {
    return py::make_tuple(Readable(each.type), ListOf(each.inputs, Readable),
                          ListOf(each.outputs, Readable), each.supported, each.nested);
  };
  return py::make_tuple(Readable(outline.format), ListOf(outline.inputs, port),
                        ListOf(outline.outputs, port), ListOf(outline.nodes, node));
}

// The number of each kind of op in the loaded program, and the elements and bytes of its weights.
py::tuple LoadedSizes(const Model& model) {
  std::map<std::string, int64_t> ops;
  for (const auto& block : model.program->blocks()) {
    for (const auto& op : block->ops) ++ops[op->def->name];
  }
  int64_t elements = 0;
  int64_t bytes = 0;
  for (const auto& [name, value] : model.values) {
    elements += value.size();
    bytes += value.type().Bytes();
  }
  return py::make_tuple(ops, model.values.size(), elements, bytes);
}

// The outline, and then the sizes or the reason why it does not load.
py::tuple Inspect(const std::filesystem::path& path) {
  Outline outline;
  py::object outcome;
  try {
    outcome = LoadedSizes(LoadAnyModel(path, {}, &outline));
  } catch (const Error& reason) {
    if (outline.format.empty()) throw;
    outcome = Readable(reason.what());
  }
  return py::make_tuple(OutlineTuple(outline), outcome);
}

}  // namespace

void BindOutline(py::module_& module) {
  module.def("inspect", Inspect);
  module.def("onnx_op_types", onnx::importing::TranslatedTypes);
}

}  // namespace oarlock::python
