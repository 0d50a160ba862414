#include "operators/interchange/onnx/export/export.h"

#include "framework/platform/file.h"
#include "operators/interchange/load.h"
#include "operators/interchange/onnx/export/serialize.h"
#include "operators/interchange/onnx/export/translate.h"

namespace oarlock::onnx {

Exported Export(const Model& model) {
  Require(model.kind == ModelKind::kInference,
          "cannot convert a checkpoint to ONNX; save the model with save_inference_model");
  Writer writer;
  return Serialize(Translate(model, writer), model.feeds, model.fetches, model.metadata);
}

void ExportFile(const std::filesystem::path& model_path, const std::filesystem::path& onnx_path) {
  Require(onnx_path.has_filename(), "cannot export to ", onnx_path,
          ": it needs a file name after the folder");
  const Model model = LoadAnyModel(model_path);
  RequireOtherFile(model, onnx_path);
  const Exported exported = Export(model);
  ReplaceFile(onnx_path, {std::as_bytes(std::span(exported.bytes))});
}

}  // namespace oarlock::onnx
