#include "executor/predictor/c/trainer.h"

#include <cmath>
#include <string_view>
#include <utility>

#include "framework/float_conversion.h"
#include "framework/random_state.h"
#include "operators/training/find_optimizers.h"

namespace oarlock::inference {
namespace {

// Python keeps a schedule's state in persistables that no op reads. The checkpoint format names
// them after the optimizer, as it does the rate; see "Checkpoints" in docs/training.md.
std::string ScheduleVariable(const Var& rate, std::string_view key) {
  return Str(OptimizerName(rate), ".schedule.", key);
}

}  // namespace

Trainer::Trainer(const std::filesystem::path& checkpoint)
    : model_(LoadModel(checkpoint, ModelKind::kCheckpoint)) {
  Require(model_.kind == ModelKind::kCheckpoint, checkpoint,
          " is an inference model. A trainer needs the checkpoint that static.save writes.");
  Restore(model_, *model_.program, scope_);
  model_.values.clear();
  learning_rates_ = FindLearningRates(*model_.program);
  for (const auto& name : model_.feeds)
    inputs_.emplace(name, NewHandle(model_.program->GetVar(name), true));
}

TensorHandle Trainer::NewHandle(const Var& var, bool is_input) const {
  return TensorHandle({var.name, var, is_input, mutex_});
}

void Trainer::SetPlace(Place place) {
  const std::scoped_lock lock(*mutex_);
  if (place.device == place_.device && place.index == place_.index) return;
  auto executor = std::make_unique<Executor>(place, threads_);
  executor->Open();
  executor_ = std::move(executor);
  place_ = place;
}

void Trainer::SetThreads(int threads) {
  auto executor = std::make_unique<Executor>(Place(), threads);
  const std::scoped_lock lock(*mutex_);
  threads_ = threads;
  if (place_.device == Device::kCpu && executor->threads() != executor_->threads())
    executor_ = std::move(executor);
}

const std::string& Trainer::loss_name() const {
  Require(!model_.fetches.empty(), "the program has no loss: it was saved before minimize");
  return model_.fetches.front();
}

TensorHandle Trainer::GetInputHandle(const std::string& name) const {
  const auto found = inputs_.find(name);
  if (found == inputs_.end()) {
    Fail(ErrorKind::kValue, "the program has no input '", name, "'; it has ",
         inputs_.empty() ? "none" : Join(model_.feeds));
  }
  return found->second;
}

TensorHandle& Trainer::OutputWhileLocked(const std::string& name) {
  auto found = outputs_.find(name);
  if (found == outputs_.end())
    found = outputs_.emplace(name, NewHandle(model_.program->GetVar(name), false)).first;
  return found->second;
}

TensorHandle Trainer::GetOutputHandle(const std::string& name) {
  const std::scoped_lock lock(*mutex_);
  return OutputWhileLocked(name);
}

void Trainer::Run(const Fetches& fetches) {
  const std::scoped_lock lock(*mutex_);
  for (const auto& [name, output] : outputs_) output.port_->value = {};
  // Before the step, after which nothing may fail.
  for (const auto& name : fetches) OutputWhileLocked(name);
  Feeds feeds;
  for (const auto& [name, input] : inputs_) {
    if (input.port_->value) feeds.emplace_back(name, input.port_->value);
  }
  std::vector<Tensor> results = executor_->Run(*model_.program, scope_, feeds, fetches, options_);
  for (size_t i = 0; i < fetches.size(); ++i)
    outputs_.at(fetches[i]).port_->value = std::move(results[i]);
}

const Var& Trainer::OnlyLearningRate() const {
  Require(!learning_rates_.empty(), "the program has no optimizer, and so no learning rate");
  if (learning_rates_.size() > 1) {
    Fail(ErrorKind::kValue, "the program has several optimizers; set one of the variables ",
         Join(learning_rates_, [](const Var* var) { return var->name; }));
  }
  return *learning_rates_.front();
}

void Trainer::SetRateWhileLocked(const Var& variable, double rate) {
  Require(std::isfinite(rate) && rate >= 0, "the learning rate cannot be ", rate);
  for (const std::string& name : {variable.name, ScheduleVariable(variable, "last_lr")}) {
    if (scope_.Has(name)) scope_.Set(name, Tensor::Scalar(DType::kFloat64, rate));
  }
}

void Trainer::SetLearningRate(double rate) {
  const std::scoped_lock lock(*mutex_);
  SetRateWhileLocked(OnlyLearningRate(), rate);
}

void Trainer::StepSchedule(double rate) {
  const std::scoped_lock lock(*mutex_);
  const Var& variable = OnlyLearningRate();
  const std::string epoch_name = ScheduleVariable(variable, "last_epoch");
  const Tensor epoch = scope_.Find(epoch_name);
  Require(epoch && epoch.size() == 1, "the optimizer '", OptimizerName(variable),
          "' has no schedule; set its learning rate instead");
  SetRateWhileLocked(variable, rate);
  scope_.Set(epoch_name, Tensor::Scalar(DType::kFloat64, epoch.At<double>(0) + 1));
}

const Var& Trainer::Persistable(const std::string& name) const {
  const Var& var = model_.program->GetVar(name);
  Require(var.persistable, "'", name,
          "' is not a weight or another persistable, so it has a value only within a step");
  return var;
}

TensorHandle Trainer::GetVariable(const std::string& name) const {
  TensorHandle copy = NewHandle(Persistable(name), false);
  const std::scoped_lock lock(*mutex_);
  const Tensor value = scope_.Find(name);
  // Only a random state may be missing from a checkpoint.
  copy.port_->value = value ? value : NewRandomState(name);
  return copy;
}

void Trainer::SetVariable(const std::string& name, const void* data, int64_t length, DType dtype) {
  const TensorType& type = Persistable(name);
  RequireType(AreInterchangeable(dtype, type.dtype), "'", name, "' is ", type,
              ", but it was given ", dtype);
  Require(length == type.shape.Count(), "'", name, "' is ", type, ", so it takes ",
          type.shape.Count(), " elements, not ", length);
  Require(data != nullptr || length == 0, "'", name, "' was given a null pointer");
  Tensor value = ConvertFloats(Tensor::Borrow({dtype, type.shape}, const_cast<void*>(data)).Clone(),
                               type.dtype);
  const std::scoped_lock lock(*mutex_);
  scope_.Set(name, std::move(value));
}

void Trainer::Save(const std::filesystem::path& prefix) const {
  const std::scoped_lock lock(*mutex_);
  SaveCheckpoint(prefix, *model_.program, scope_);
}

void Trainer::SaveInferenceModel(const std::filesystem::path& prefix,
                                 const std::vector<std::string>& feeds,
                                 const Fetches& fetches) const {
  const std::scoped_lock lock(*mutex_);
  oarlock::SaveInferenceModel(prefix, *model_.program, feeds, fetches, scope_);
}

}  // namespace oarlock::inference
