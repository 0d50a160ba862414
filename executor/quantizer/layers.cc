#include "executor/quantizer/layers.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>
#include <string>
#include <unordered_map>
#include <unordered_set>

#include "executor/predictor/native/fold.h"
#include "framework/passes/def_use.h"
#include "framework/program/evaluate.h"

namespace oarlock::quantizer {
namespace {

// A smaller layer gains little, and is often the first or the last, whose errors matter most.
constexpr int64_t kLeastWeights = 2048;
// With fewer terms in a sum, the scales take much of what the codes save.
constexpr int64_t kLeastDepth = 16;
// This leaves out depthwise convolutions, which are sensitive, and those of an image's colours.
// Neither fills the integer kernel's vectors.
constexpr int64_t kLeastInputChannels = 8;
// A longer sum of products of bytes could overflow int32.
constexpr int64_t kMostIntegerDepth = std::numeric_limits<int32_t>::max() / (255 * 127);
// A lookup gets no faster, so a table must be large to be worth its error. This leaves out the
// tables of positions and of rotary angles.
constexpr double kLeastShareOfTable = 0.02;
// The most ops between stored weights and their layer, such as a slice, a cast and a transpose.
constexpr int kLongestWeightChain = 8;

// Leaves out the block of a composite, which is its gradient rule.
void CollectSites(Block& block, std::vector<Site>& sites) {
  for (const auto& op : block.ops) {
    sites.push_back({&block, op.get()});
    if (op->body != nullptr) CollectSites(*op->body, sites);
    if (op->def->lowering) continue;
    for (Block* inner : op->blocks) CollectSites(*inner, sites);
  }
}

std::vector<Site> AllSites(Program& program) {
  std::vector<Site> sites;
  CollectSites(program.root(), sites);
  return sites;
}

void ExpandCells(Program& program) {
  for (const Site& site : AllSites(program)) {
    const Op& op = *site.op;
    const std::string& name = op.def->name;
    if (name != "lstm_cell" && name != "gru_cell" && name != "simple_rnn_cell") continue;
    WriteBefore(site, [&] {
      Values inputs;
      for (Var* input : op.inputs) inputs.push_back(program.ValueOf(input));
      Values results = op.def->lowering(inputs, op.attrs);
      for (size_t i = 0; i < op.outputs.size(); ++i)
        program.Append(*ops::kAssign, {&VarOf(results[i])}, {}, {op.outputs[i]});
      return results;
    });
    std::erase_if(site.block->ops, [&](const auto& each) { return each.get() == site.op; });
  }
}

class LayerFinder {
 public:
  explicit LayerFinder(const Program& program) : def_use_(program) {}

  std::optional<Layer> At(const Site& site) {
    const Op& op = *site.op;
    const std::string& name = op.def->name;
    if (op.def == ops::kMatMul) {
      if (op.inputs[1]->rank() == 2) {
        const int axis = op.attrs.Bool("transpose_y") ? 0 : 1;
        const std::optional<Layer> layer = Make(Layer::Kind::kProduct, site, 1, axis);
        return layer ? layer : Make(Layer::Kind::kOther, site, 0);
      }
    } else if (name == "embedding") {
      return Make(Layer::Kind::kLookup, site, 1);
    } else if (name == "index") {
      if (op.inputs.size() != 2 || op.attrs.Int("axis") != 0 || op.inputs[0]->rank() != 2 ||
          !IsInteger(op.inputs[1]->dtype))
        return {};
      return Make(Layer::Kind::kLookup, site, 0);
    } else if (name == "conv") {
      if (op.inputs[1]->shape[1] < kLeastInputChannels) return {};
      return Make(op.inputs[1]->rank() <= 4 ? Layer::Kind::kConvolution : Layer::Kind::kOther, site,
                  1);
    } else if (name == "conv_transpose" || name == "conv_transpose_to") {
      return Make(Layer::Kind::kOther, site, 1);
    } else if (op.def != ops::kEinsum) {
      return {};
    }
    for (int input = 0; input < std::ssize(op.inputs); ++input) {
      if (auto layer = Make(Layer::Kind::kOther, site, input)) return layer;
    }
    return {};
  }

 private:
  const Op* OnlyWriter(const Var& var) {
    return def_use_.IsSingleAssignment(&var) ? def_use_.Producer(&var) : nullptr;
  }

  // No tensor unless a few ops compute the variable from constants that are not codes already.
  Tensor Known(const Var& var, int chain = 0) {
    if (const auto found = known_.find(&var); found != known_.end()) return found->second;
    const Op* op = OnlyWriter(var);
    if (op == nullptr || chain > kLongestWeightChain || op->def->name.starts_with("dequantize"))
      return {};
    if (Tensor constant = inference::ConstantOf(*op)) return constant;
    int64_t elements = 0;  // A broadcast is smaller than its codes would be.
    for (const Var* input : op->inputs) {
      const Tensor value = Known(*input, chain + 1);
      if (!value) return known_[&var] = {};
      elements += value.size();
    }
    const std::vector<Tensor> outputs =
        ComputeOutputs(*op, [&](const Var& input) { return Known(input, chain + 1); }, elements);
    for (size_t i = 0; i < outputs.size(); ++i) known_[op->outputs[i]] = outputs[i];
    return known_[&var];
  }

  std::optional<Layer> Make(Layer::Kind kind, const Site& site, int input, int channel_axis = 0) {
    const Var* var = site.op->inputs[input];
    if (!IsFloat(var->dtype) || var->dtype == DType::kFloat64 || var->rank() < 2) return {};
    // So a table and the product that is tied to it share their codes.
    if (const Op* op = OnlyWriter(*var); op != nullptr && inference::IsMatrixTranspose(*op)) {
      var = op->inputs[0];
      channel_axis = 1 - channel_axis;
    }
    const Tensor value = Known(*var);
    if (!value || value.size() < kLeastWeights || !IsFinite(value)) return {};
    const Shape matrix = {value.shape()[0], value.size() / value.shape()[0]};
    const WeightMatrix weights = {Tensor::Share({value.dtype(), matrix}, value.storage()),
                                  channel_axis};
    if (weights.depth() < kLeastDepth) return {};
    if (weights.depth() > kMostIntegerDepth && kind != Layer::Kind::kLookup)
      kind = Layer::Kind::kOther;
    return Layer{kind, site, input, weights};
  }

  static bool IsFinite(const Tensor& tensor) {
    return VisitAnyDType(tensor.dtype(), [&]<class T>(T) {
      return std::ranges::all_of(tensor.elements<T>(),
                                 [](T x) { return std::isfinite(static_cast<float>(x)); });
    });
  }

  DefUse def_use_;
  std::unordered_map<const Var*, Tensor> known_;
};

void DropSmallTables(std::vector<Layer>& layers) {
  std::unordered_set<const std::byte*> counted;
  double total = 0;
  for (const Layer& layer : layers) {
    const Tensor& weights = layer.weights.elements;
    if (counted.insert(weights.data()).second) total += static_cast<double>(weights.size());
  }
  std::erase_if(layers, [&](const Layer& layer) {
    return layer.kind == Layer::Kind::kLookup &&
           static_cast<double>(layer.weights.elements.size()) < kLeastShareOfTable * total;
  });
}

}  // namespace

std::vector<Layer> FindLayers(Program& program) {
  ExpandCells(program);
  LayerFinder finder(program);
  std::vector<Layer> layers;
  for (const Site& site : AllSites(program)) {
    if (const std::optional<Layer> layer = finder.At(site)) layers.push_back(*layer);
  }
  DropSmallTables(layers);
  return layers;
}

}  // namespace oarlock::quantizer
