// Trains from a checkpoint, through the same handles as a predictor's. It is what stands behind
// OAR_Trainer, and oarlock.h has the contracts. C++ programs use an Executor directly.
#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "executor/executor.h"
#include "executor/predictor/handle.h"
#include "framework/model.h"

namespace oarlock::inference {

class Trainer {
 public:
  explicit Trainer(const std::filesystem::path& checkpoint);

  void SetPlace(Place place);
  void SetThreads(int threads);
  template <class T>
  void Set(T BuildStrategy::* field, const T& value) {
    const std::scoped_lock lock(*mutex_);
    options_.strategy.*field = value;
  }

  const std::vector<std::string>& input_names() const { return model_.feeds; }
  const std::string& loss_name() const;
  TensorHandle GetInputHandle(const std::string& name) const;
  TensorHandle GetOutputHandle(const std::string& name);
  void Run(const Fetches& fetches);

  void SetLearningRate(double rate);
  void StepSchedule(double rate);
  TensorHandle GetVariable(const std::string& name) const;
  void SetVariable(const std::string& name, const void* data, int64_t length, DType dtype);

  void Save(const std::filesystem::path& prefix) const;
  void SaveInferenceModel(const std::filesystem::path& prefix,
                          const std::vector<std::string>& feeds, const Fetches& fetches) const;

 private:
  TensorHandle NewHandle(const Var& var, bool is_input) const;
  TensorHandle& OutputWhileLocked(const std::string& name);
  const Var& Persistable(const std::string& name) const;
  // Fails unless the program has exactly one optimizer.
  const Var& OnlyLearningRate() const;
  void SetRateWhileLocked(const Var& variable, double rate);

  Model model_;                             // Its values are in the scope.
  std::vector<const Var*> learning_rates_;  // One for each optimizer.
  Scope scope_;
  RunOptions options_;
  Place place_;
  int threads_ = 0;
  std::unique_ptr<Executor> executor_ = std::make_unique<Executor>();
  std::shared_ptr<RunMutex> mutex_ = std::make_shared<RunMutex>();
  std::map<std::string, TensorHandle> inputs_;
  std::map<std::string, TensorHandle> outputs_;
};

}  // namespace oarlock::inference
