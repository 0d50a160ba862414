// The quantised form of each layer is written beside the float one, so that a run on the samples
// can compare the two on the same input. Each op whose error is small then takes its quantised
// result, and pruning removes whatever is left unread.
#include "executor/quantizer/quantizer.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <utility>

#include "executor/predictor/native/fold.h"
#include "executor/quantizer/layer_writer.h"
#include "executor/quantizer/layers.h"
#include "framework/passes/def_use.h"
#include "framework/passes/prune.h"
#include "operators/ops.h"

namespace oarlock::quantizer {
namespace {

// A layer is sensitive if its relative error is above these. Weights and inputs that are normally
// distributed give about 1% with 8 bits, and 8% with 4.
constexpr double kMostErrorOfBytes = 0.05;
constexpr double kMostErrorOfNibbles = 0.2;
// Shapes and other small arguments must stay constants of the program.
constexpr int64_t kMostConstantElements = 64;

// Runs the samples, and fetches two numbers for each of some layers.
class Observer {
 public:
  Observer(const Model& model, const Options& options) : model_(model), options_(options) {}

  void Watch(size_t layer, Value first, Value second) {
    layers_.push_back(layer);
    for (const Value number : {first, second}) fetches_.push_back(VarOf(number).name);
  }

  // Calls note(layer, first, second) for each sample and each watched layer.
  template <class Note>
  void Run(const Note& note) const {
    if (layers_.empty()) return;
    Executor executor;
    Scope scope(Scope::kNoStreamYet);
    for (const auto& [name, value] : model_.values) scope.Set(name, value.Clone());
    RunOptions run = {.poll = options_.poll};
    run.strategy.precompute = true;
    for (const Feeds& sample : options_.samples) {
      const std::vector<Tensor> numbers =
          executor.Run(*model_.program, scope, sample, fetches_, run);
      for (size_t i = 0; i < layers_.size(); ++i)
        note(layers_[i], numbers[2 * i].At<double>(0), numbers[2 * i + 1].At<double>(0));
    }
  }

 private:
  const Model& model_;
  const Options& options_;
  std::vector<size_t> layers_;
  Fetches fetches_;
};

bool IsObserved(const Layer& layer, const Options& options) {
  return !options.samples.empty() && layer.site.block->parent == nullptr;
}

// Each range holds 0. A layer has none unless it was observed, with finite inputs not all 0.
std::vector<std::optional<Range>> MeasureRanges(const Model& model, std::span<const Layer> layers,
                                                const LayerWriter& writer, const Options& options) {
  Observer observer(model, options);
  for (size_t i = 0; i < layers.size(); ++i) {
    if (!IsObserved(layers[i], options) || !writer.TakesRange(layers[i])) continue;
    const Site& site = layers[i].site;
    const Values extremes = WriteBefore(site, [&] {
      const Value x = Cast(model.program->ValueOf(site.op->inputs[0]), DType::kFloat32);
      return Values{Min(x), Max(x)};
    });
    observer.Watch(i, extremes[0], extremes[1]);
  }
  std::vector<std::optional<Range>> ranges(layers.size());
  observer.Run([&](size_t layer, double low, double high) {
    if (!std::isfinite(high - low) || (low == 0 && high == 0)) return;
    const Range known = ranges[layer].value_or(Range());
    ranges[layer] = {std::min(known.low, static_cast<float>(low)),
                     std::max(known.high, static_cast<float>(high))};
  });
  return ranges;
}

// `results` has the quantised result of each layer.
std::vector<bool> FindSensitive(const Model& model, std::span<const Layer> layers,
                                std::span<const Value> results, const Options& options) {
  Program& program = *model.program;
  Observer observer(model, options);
  for (size_t i = 0; i < layers.size(); ++i) {
    if (!IsObserved(layers[i], options)) continue;
    const Op& op = *layers[i].site.op;
    // The op is written again, since a later one may overwrite its output. The compiler merges
    // them.
    const Values squares = WriteBefore(layers[i].site, [&] {
      Var* const output = program.Append(*op.def, op.inputs, op.attrs).outputs[0];
      const Value exact = Cast(program.ValueOf(output), DType::kFloat32);
      return Values{Sum(Square(Cast(results[i], DType::kFloat32) - exact)), Sum(Square(exact))};
    });
    observer.Watch(i, squares[0], squares[1]);
  }
  const double most = options.bits == 8 ? kMostErrorOfBytes : kMostErrorOfNibbles;
  std::vector<double> excess(layers.size());
  observer.Run([&](size_t layer, double error, double signal) {
    if (std::isfinite(signal)) excess[layer] += error - most * most * signal;
  });
  std::vector<bool> sensitive(layers.size());
  for (size_t i = 0; i < layers.size(); ++i) sensitive[i] = !(excess[i] <= 0);
  return sensitive;
}

// Turns large constants back into persistables, which a file holds outside its program.
void StoreWeights(Model& model) {
  Program& program = *model.program;
  const DefUse def_use(program, model.fetches);
  std::erase_if(program.root().ops, [&](const auto& op) {
    const Tensor value = inference::ConstantOf(*op);
    if (!value || value.size() <= kMostConstantElements) return false;
    Var& var = *op->outputs[0];
    const bool may_be_sizes = var.dtype == DType::kInt64 || var.dtype == DType::kInt32;
    if (may_be_sizes || !def_use.IsSingleAssignment(&var)) return false;
    var.persistable = true;
    var.known = {};
    model.values[var.name] = value;
    return true;
  });
  program.Touch();
}

// Pruning drops the feeds that no fetch needs, but callers go on passing them.
void KeepFeeds(Model& model, std::span<const TensorType> types) {
  for (size_t i = 0; i < types.size(); ++i) {
    if (model.program->FindVar(model.feeds[i]) == nullptr)
      model.program->Data(model.feeds[i], types[i].shape, types[i].dtype);
  }
}

}  // namespace

Result QuantizeModel(Model model, const Options& options) {
  Require(options.bits == 8 || options.bits == 4, "weights are quantised to 8 or 4 bits, not ",
          options.bits);
  std::vector<TensorType> feed_types;
  feed_types.reserve(model.feeds.size());
  for (const std::string& name : model.feeds) feed_types.push_back(model.program->GetVar(name));
  // This folds the batch norms. No weights are packed for the reference kernels.
  model = inference::Fold(std::move(model), {.isa = Isa::kReference});
  KeepFeeds(model, feed_types);

  const std::vector<Layer> layers = FindLayers(*model.program);
  Require(!layers.empty(),
          "there is nothing to quantise: the model is quantised already, or has no product, "
          "convolution or embedding with thousands of weights in float32 or narrower floats");
  LayerWriter writer(*model.program, options.bits);
  const auto ranges = MeasureRanges(model, layers, writer, options);
  std::vector<Value> results;
  for (size_t i = 0; i < layers.size(); ++i) {
    if (options.poll) options.poll();
    results.push_back(writer.Write(layers[i], ranges[i]));
  }
  const std::vector<bool> sensitive = FindSensitive(model, layers, results, options);
  const auto kept = static_cast<int>(std::ranges::count(sensitive, true));
  Require(kept < std::ssize(layers),
          "there is nothing to quantise: on these inputs, the error of every layer is too large");
  for (size_t i = 0; i < layers.size(); ++i) {
    if (!sensitive[i]) Redirect(*layers[i].site.op, results[i]);
  }

  model.program = Prune(*model.program, {model.fetches});
  KeepFeeds(model, feed_types);
  StoreWeights(model);
  return {std::move(model), static_cast<int>(layers.size()) - kept, kept};
}

}  // namespace oarlock::quantizer
