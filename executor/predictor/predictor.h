// Serves a model, ours, Paddle's or ONNX, natively or on ONNX Runtime. Errors are thrown as Error.
//
//   auto predictor = CreatePredictor(Config("models/classifier"));
//   TensorHandle image = predictor->GetInputHandle(predictor->GetInputNames()[0]);
//   image.Reshape({1, 3, 224, 224});
//   image.CopyFromCpu(pixels.data(), std::ssize(pixels));
//   predictor->Run();
//   TensorHandle output = predictor->GetOutputHandle(predictor->GetOutputNames()[0]);
//   std::vector<float> scores(output.shape().Count());
//   output.CopyToCpu(scores.data(), std::ssize(scores));
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "executor/predictor/config.h"
#include "executor/predictor/handle.h"
#include "framework/formats/metadata.h"

namespace oarlock {
class Profiler;
struct Model;
}  // namespace oarlock

namespace oarlock::inference {

class Backend;
struct Signature;

// Any thread may call any method, but runs of one predictor take turns. Clones run side by side.
class Predictor {
 public:
  // `backend` runs `model`, of which only the names, the types and the metadata are kept.
  Predictor(const Model& model, std::unique_ptr<Backend> backend);
  Predictor(const Predictor&) = delete;
  Predictor& operator=(const Predictor&) = delete;
  ~Predictor();

  std::vector<std::string> GetInputNames() const;
  std::vector<std::string> GetOutputNames() const;
  // As declared: a size that may vary is -1.
  std::map<std::string, TensorType> GetInputTypes() const;
  std::map<std::string, TensorType> GetOutputTypes() const;
  TensorHandle GetInputHandle(std::string_view name) const;
  TensorHandle GetOutputHandle(std::string_view name) const;
  // All handles, in the order of the names.
  std::span<const TensorHandle> inputs() const { return inputs_; }
  std::span<const TensorHandle> outputs() const { return outputs_; }
  // Only an ONNX model has metadata, and a model that was converted from one.
  const ModelMetadata& GetModelMeta() const;

  // From the input handles, which keep their values, to the output handles. After a run that fails
  // the outputs have no value. The native back end records the run in `profiler`, if one is given.
  void Run(Profiler* profiler = nullptr);
  // Reads `inputs`, in the order of the names, where they lie, and leaves the input handles alone.
  // The results are the output handles' new values.
  std::vector<Tensor> Run(std::span<const Tensor> inputs, Profiler* profiler = nullptr);

  // With handles of its own. It shares the weights, and may outlive this one.
  std::unique_ptr<Predictor> Clone() const;
  // Gives back what is held only to make the next run quicker. Handles keep their values.
  void TryShrinkMemory();

 private:
  friend std::unique_ptr<Predictor> CreatePredictor(const Config& config);

  Predictor(std::shared_ptr<const Signature> signature, std::unique_ptr<Backend> backend);
  void ForgetOutputs();
  std::vector<Tensor> RunWhileLocked(std::span<const Tensor> inputs, Profiler* profiler);

  std::shared_ptr<const Signature> signature_;
  std::unique_ptr<Backend> backend_;
  std::shared_ptr<RunMutex> mutex_ = std::make_shared<RunMutex>();
  std::vector<TensorHandle> inputs_;
  std::vector<TensorHandle> outputs_;
};

// Loads the model and prepares it for the config's back end. It never falls back to the other.
std::unique_ptr<Predictor> CreatePredictor(const Config& config);

// A predictor and its clones, one for each thread that serves.
class PredictorPool {
 public:
  explicit PredictorPool(const Config& config, int64_t size = 1);

  int64_t size() const { return std::ssize(predictors_); }
  Predictor& Retrieve(int64_t index) const;

 private:
  std::vector<std::unique_ptr<Predictor>> predictors_;
};

}  // namespace oarlock::inference
