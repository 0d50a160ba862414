// Writes an inference model as ONNX. docs/onnx.md says what is supported.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "framework/model.h"

namespace oarlock::onnx {

struct Exported {
  std::string bytes;  // A serialized ModelProto, whose inputs have the names of the feeds.
  // A name for each fetch: its own, with a suffix if a feed or an earlier fetch has that.
  std::vector<std::string> outputs;
};

// If ONNX cannot express some of the ops that the fetches need, one error names them all.
Exported Export(const Model& model);

// From anything that LoadAnyModel takes. A failure leaves `onnx_path` as it was.
void ExportFile(const std::filesystem::path& model_path, const std::filesystem::path& onnx_path);

}  // namespace oarlock::onnx
