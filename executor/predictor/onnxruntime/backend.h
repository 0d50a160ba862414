// The back end that runs a model in ONNX Runtime.
#pragma once

#include <filesystem>
#include <memory>
#include <string_view>

#include "executor/predictor/backend.h"
#include "executor/predictor/signature.h"
#include "framework/model.h"
#include "framework/platform/file.h"

namespace oarlock::inference {

struct OnnxRuntimeOptions {
  // ONNX Runtime's shared library. Empty leaves the search for libonnxruntime.so to the dynamic
  // loader.
  std::filesystem::path library;
  int threads = 0;        // 0 leaves the count to ONNX Runtime.
  bool optimize = false;  // All of ONNX Runtime's graph optimisations, not the basic ones alone.
};

struct OnnxRuntimeModel {
  Signature signature;
  std::unique_ptr<Backend> backend;
};

// Both fail if the library cannot be loaded, and keep no reference to their arguments.

// Converts the model to ONNX in memory. Fails if ONNX cannot express it.
OnnxRuntimeModel LoadInOnnxRuntime(const Model& model, const OnnxRuntimeOptions& options);
// Hands over an ONNX file as it is. `contents` are its bytes if it is in memory. A file that ONNX
// Runtime refuses, as for its opset or its types, is imported and converted if that is possible.
OnnxRuntimeModel LoadInOnnxRuntime(const InputFile& file, std::string_view contents,
                                   const OnnxRuntimeOptions& options);

}  // namespace oarlock::inference
