// Which model a predictor runs, and how. Any number of predictors may be made from one config.
#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <optional>
#include <string_view>
#include <utility>

#include "framework/place.h"

namespace oarlock::inference {

// The contents of a model's files.
struct ModelBuffer {
  std::string_view program;  // An ONNX model, an .oarmodel, or Paddle's program.
  std::string_view params;   // Paddle's weights. It is empty for the other formats.
  // Keeps both alive. If it is null, they must outlive the config and its copies.
  std::shared_ptr<const void> owner = {};
};

class Config {
 public:
  Config() = default;
  explicit Config(std::filesystem::path model, std::filesystem::path params = {}) {
    SetModel(std::move(model), std::move(params));
  }

  // `model` is a folder, a prefix or a file, ours, Paddle's or ONNX. `params` may name Paddle's
  // weights file. Nothing is read until a predictor is made.
  void SetModel(std::filesystem::path model, std::filesystem::path params = {}) {
    SetProgFile(std::move(model));
    SetParamsFile(std::move(params));
  }
  void SetProgFile(std::filesystem::path path);
  void SetParamsFile(std::filesystem::path path);
  const std::filesystem::path& prog_file() const { return prog_file_; }
  const std::filesystem::path& params_file() const { return params_file_; }

  // Copies the contents of a model's files, whose format is told by content. A config has either
  // paths or buffers: setting one kind drops the other. No predictor refers to the buffers.
  void SetModelBuffer(const char* prog_buffer, size_t prog_size,
                      const char* params_buffer = nullptr, size_t params_size = 0);
  // The same without a copy. The bytes must not change while a predictor is being made.
  void ShareModelBuffer(ModelBuffer buffer);
  bool model_from_memory() const { return model_buffer_.has_value(); }
  const std::optional<ModelBuffer>& model_buffer() const { return model_buffer_; }

  // The threads of each predictor and of each clone. 0 leaves the number to the back end, which
  // then uses every CPU.
  void SetCpuMathLibraryNumThreads(int threads);
  int cpu_math_library_num_threads() const { return threads_; }

  // Off, the native back end folds and fuses nothing.
  void SwitchIrOptim(bool on = true) { ir_optim_ = on; }
  bool ir_optim() const { return ir_optim_; }

  // Each plan takes the memory that it needs, so the size of a first pool has no effect.
  void EnableUseGpu(uint64_t /*memory_pool_init_size_mb*/, int device_id = 0) {
    place_ = {Device::kCuda, device_id};
  }
  void DisableGpu() { place_ = {}; }
  bool use_gpu() const { return place_.device == Device::kCuda; }
  const Place& place() const { return place_; }

  // `library` is the path of ONNX Runtime's shared library; see OnnxRuntimeOptions for the default.
  void EnableONNXRuntime(std::filesystem::path library = {}) {
    use_onnxruntime_ = true;
    onnxruntime_library_ = std::move(library);
  }
  void DisableONNXRuntime() { use_onnxruntime_ = false; }
  bool use_onnxruntime() const { return use_onnxruntime_; }
  const std::filesystem::path& onnxruntime_library() const { return onnxruntime_library_; }

  // All of ONNX Runtime's graph optimisations.
  void EnableORTOptimization() { ort_optimization_ = true; }
  bool ort_optimization_enabled() const { return ort_optimization_; }

 private:
  std::filesystem::path prog_file_;
  std::filesystem::path params_file_;
  std::optional<ModelBuffer> model_buffer_;
  std::filesystem::path onnxruntime_library_;
  Place place_;
  int threads_ = 1;
  bool ir_optim_ = true;
  bool use_onnxruntime_ = false;
  bool ort_optimization_ = false;
};

}  // namespace oarlock::inference
