#include "executor/convert/onnx/export.h"

#include "executor/convert/load.h"
#include "executor/convert/onnx/serialize.h"
#include "executor/convert/onnx/translate.h"
#include "framework/formats/file.h"

namespace oarlock::onnx {

Exported Export(const Model& model) {
  Require(model.kind == ModelKind::kInference,
          "cannot convert a checkpoint to ONNX; save the model with save_inference_model");
  Writer writer;
  return Serialize(Translate(model, writer), model.feeds, model.fetches);
}

void ExportFile(const std::filesystem::path& model_path, const std::filesystem::path& onnx_path) {
  Require(onnx_path.has_filename(), "cannot export to ", onnx_path,
          ": it needs a file name after the folder");
  const Exported exported = Export(LoadAnyModel(model_path));
  ReplaceFile(onnx_path, {std::as_bytes(std::span(exported.bytes))});
}

}  // namespace oarlock::onnx
