// Saving and loading. These may wait for a run, so they let go of the GIL. They first copy the
// program, which another thread may then edit.
#include <pybind11/stl/filesystem.h>

#include <map>
#include <optional>
#include <set>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "executor/quantizer/quantizer.h"
#include "framework/formats/content.h"
#include "framework/formats/find_file.h"
#include "framework/model.h"
#include "framework/passes/clone.h"
#include "framework/platform/file.h"
#include "operators/interchange/load.h"
#include "operators/interchange/onnx/export/export.h"
#include "python/bindings/bindings.h"

namespace oarlock::python {
namespace {

using Path = std::filesystem::path;

void SaveProgram(const Path& path, const Program& program, const Scope& scope) {
  const auto copy = Clone(program);
  const WithoutGil released;
  SaveCheckpoint(path, *copy, scope);
}

void SaveModel(const Path& path, const Program& program, const Names& feeds, const Names& fetches,
               const Scope& scope) {
  const auto copy = Clone(program);
  const WithoutGil released;
  SaveInferenceModel(path, *copy, feeds, fetches, scope);
}

// `own_names` maps the file's names to the program's, where those differ.
void LoadProgram(const Path& path, const Program& program, Scope& scope, const Names& names,
                 const py::function& own_names) {
  const auto copy = Clone(program);
  Model model;
  {
    const WithoutGil released;
    model = LoadModel(path, ModelKind::kCheckpoint);
  }
  Names stored;
  for (const auto& [name, value] : model.values) stored.push_back(name);
  for (const auto& [name, own] : own_names(stored).cast<std::map<std::string, std::string>>())
    model.values.emplace(own, model.values.at(name));
  const WithoutGil released;
  Restore(model, *copy, scope, names);
}

Model ReadInferenceModel(const Path& path) {
  Model model = LoadAnyModel(path);
  Require(model.kind == ModelKind::kInference, path,
          " is a checkpoint, which static.load reads, not an inference model");
  return model;
}

py::tuple LoadInferenceModel(const Path& path) {
  Model model = ReadInferenceModel(path);
  const py::dict values = ToArrays(ValuesFor(model, *model.program));
  return py::make_tuple(std::move(model.program), model.feeds, model.fetches, values);
}

void SaveLoadedModel(const Model& model, const Path& target) {
  Scope scope(Scope::kNoStreamYet);
  scope.SetAll(ValuesFor(model, *model.program));
  SaveInferenceModel(target, *model.program, model.feeds, model.fetches, scope, model.metadata);
}

void ConvertModel(const Path& path, const Path& target) {
  const Model model = ReadInferenceModel(path);
  RequireOtherFile(model, target);
  SaveLoadedModel(model, target);
}

// Returns the bytes of the source's files, and the counts of quantised and of sensitive layers.
std::tuple<uintmax_t, int, int> QuantizeFile(
    const Path& path, const Path& target, int bits,
    const std::vector<std::map<std::string, py::array>>& samples) {
  quantizer::Options options = {.bits = bits, .poll = CheckSignals};
  for (const auto& sample : samples) {
    Feeds& feeds = options.samples.emplace_back();
    for (const auto& [name, array] : sample) feeds.emplace_back(name, CopyArray(array));
  }
  const WithoutGil released;
  Model model = ReadInferenceModel(path);
  RequireOtherFile(model, target);
  uintmax_t bytes = 0;
  for (const Path& file : std::set(model.files.begin(), model.files.end()))
    bytes += std::filesystem::file_size(file);
  const quantizer::Result result = quantizer::QuantizeModel(std::move(model), options);
  if (target.extension() == ".onnx") {
    const onnx::Exported exported = onnx::Export(result.model);
    ReplaceFile(target, {std::as_bytes(std::span(exported.bytes))});
  } else {
    SaveLoadedModel(result.model, target);
  }
  return {bytes, result.quantized_layers, result.sensitive_layers};
}

// Why a file that starts with these bytes is no pickle of weights, or nothing if it is a pickle.
std::optional<std::string> WhyNotPickle(std::string_view head) {
  const FileKind kind = KindOfHead(head);
  switch (kind.content) {
    case Content::kPickle:
      return std::nullopt;
    case Content::kOurs:
      return Str("it is ", kind.what, ", which loads only by its path");
    case Content::kPaddleWeights:
      return Str("it is ", kind.what, "; open it with its model, by static.load_inference_model");
    case Content::kPaddleProgram:
    case Content::kPaddleJson:
    case Content::kOnnx:
      return Str("it is ", kind.what, "; open it by static.load_inference_model");
    case Content::kArchive:
    case Content::kFailedDownload:
      return Str("it is ", kind.what);
    case Content::kUnknown:
      break;
  }
  return "it is neither Oarlock's nor a pickle, which Paddle's .pdparams files are";
}

}  // namespace

void BindFiles(py::module_& module) {
  module.def("find_model",
             [](const Path& path) { return FindFile(path, ModelKind::kInference, Formats::kAny); });
  module.def("find_checkpoint", [](const Path& path) {
    return FindFile(path, ModelKind::kCheckpoint, Formats::kAny);
  });
  module.def("is_our_file", IsOurFile);
  module.def("why_not_pickle", WhyNotPickle);
  module.attr("FILE_HEAD_BYTES") = kFileHeadBytes;
  module.def("save_checkpoint", SaveProgram);
  module.def("save_inference_model", SaveModel);
  module.def("load_checkpoint", LoadProgram);
  module.def("load_inference_model", LoadInferenceModel);
  module.def("convert_model", ConvertModel);
  module.def("quantize_model", QuantizeFile);
  module.def("cut_for_inference", CutForInference);
  module.def("read_values", [](const Path& path) {
    return ToArrays(LoadModel(path, ModelKind::kCheckpoint).values);
  });
  module.def("replace_file", [](const Path& path, std::string_view bytes) {
    ReplaceFile(path, {std::as_bytes(std::span(bytes))});
  });
}

}  // namespace oarlock::python
