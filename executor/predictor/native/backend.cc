#include "executor/predictor/native/backend.h"

#include <utility>

#include "executor/device.h"
#include "executor/executor.h"
#include "executor/predictor/native/fold.h"
#include "framework/passes/def_use.h"
#include "framework/random_state.h"

namespace oarlock::inference {
namespace {

class NativeBackend final : public Backend {
 public:
  NativeBackend(std::shared_ptr<const Model> model, const NativeOptions& options)
      : model_(std::move(model)), options_(options), executor_(options.place, options.threads) {
    executor_.Open();
    const Program& program = *model_->program;
    const DefUse def_use(program);
    for (const auto& [name, value] : model_->values) {
      const bool changes = IsRandomState(name) || def_use.writes(program.FindVar(name)) > 0;
      scope_.Set(name, changes ? value.Clone() : value);
    }
    for (size_t i = 0; i < model_->feeds.size(); ++i) {
      if (program.FindVar(model_->feeds[i]) != nullptr) needed_.push_back(i);
    }
    run_.strategy.enable_fusion = options.optimize;
    run_.strategy.recompute = Recompute::kOff;
    run_.strategy.precompute = true;
  }

  std::vector<Tensor> Run(std::span<const Tensor> inputs, Profiler* profiler) override {
    Feeds feeds;
    feeds.reserve(needed_.size());
    for (const size_t i : needed_) feeds.emplace_back(model_->feeds[i], inputs[i]);
    run_.profiler = profiler;
    return executor_.Run(*model_->program, scope_, feeds, model_->fetches, run_);
  }

  std::unique_ptr<Backend> Clone() const override {
    return std::make_unique<NativeBackend>(model_, options_);
  }

  void Shrink() override { executor_.Clear(); }

 private:
  std::shared_ptr<const Model> model_;
  NativeOptions options_;
  Executor executor_;
  Scope scope_{Scope::kNoStreamYet};
  std::vector<size_t> needed_;  // The inputs that the program has.
  RunOptions run_;
};

}  // namespace

std::unique_ptr<Backend> MakeNativeBackend(Model model, const NativeOptions& options) {
  if (options.optimize) model = Fold(std::move(model), CurrentTarget(options.place.device));
  return std::make_unique<NativeBackend>(std::make_shared<Model>(std::move(model)), options);
}

}  // namespace oarlock::inference
