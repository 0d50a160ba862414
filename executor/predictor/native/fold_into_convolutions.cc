// Folds the per-channel scales and shifts that follow a convolution into its constant weights:
//
//   before:  z = conv(x, w, b) * s + t
//   after:   z = conv(x, w * s, b * s + t)
#include <algorithm>
#include <cmath>
#include <optional>
#include <unordered_set>

#include "executor/predictor/native/fold.h"
#include "framework/passes/def_use.h"
#include "framework/program/evaluate.h"
#include "operators/image/norms.h"
#include "operators/ops.h"

namespace oarlock::inference {
namespace {

// y * scale + shift, with one number of each for every channel.
struct ChannelMap {
  Value scale;
  Value shift;
};

bool AllElements(Value x, bool (*holds)(double)) {
  const Tensor& elements = x.info().known;
  for (int64_t i = 0; i < elements.size(); ++i) {
    if (!holds(elements.At<double>(i))) return false;
  }
  return true;
}

class ConvolutionFolder {
 public:
  ConvolutionFolder(Program& program, const std::vector<std::string>& fetches)
      : program_(program), def_use_(program, fetches) {}

  void Run() {
    auto& ops = program_.root().ops;
    const auto count = std::ssize(ops);
    for (int64_t i = 0; i < count; ++i) {
      const std::string& type = ops[i]->def->name;
      if (type == "conv" || type == "conv_transpose") Absorb(*ops[i]);
    }
    // The new weights were appended, and must come before the convolutions that read them.
    std::rotate(ops.begin(), ops.begin() + count, ops.end());
    std::erase_if(ops, [&](const auto& op) { return absorbed_.contains(op.get()); });
    program_.Touch();
  }

 private:
  // No value unless the variable is a constant.
  Value Known(const Var* var) {
    const Op* op = def_use_.IsSingleAssignment(var) ? def_use_.Producer(var) : nullptr;
    const Tensor value = op != nullptr ? ConstantOf(*op) : Tensor();
    return value ? folding_->Constant(value) : Value();
  }

  // The constant as a vector or a number. No value unless it varies along the channels of `y`
  // alone.
  Value PerChannel(const Var* var, const Var& y, bool channels_last, int64_t channels) {
    const Value value = Known(var);
    if (!value || value.dtype() != y.dtype || value.rank() > y.rank()) return {};
    const int64_t count = value.shape().Count();
    if (count == 1) return Reshape(value, {});
    const int axis = value.rank() - (channels_last ? 1 : y.rank() - 1);
    if (count != channels || axis < 0 || value.shape()[axis] != channels) return {};
    return Reshape(value, {channels});
  }

  // The map that applies `map` and then `op`. Nothing unless `op` maps each channel of its input
  // `y` by a scale and a shift.
  std::optional<ChannelMap> Compose(const ChannelMap& map, const Op& op, const Var& y,
                                    bool channels_last) {
    const std::string& name = op.def->name;
    if (name == "assign") return map;
    if (const std::optional<BatchNormOp> norm = AsBatchNorm(op)) {
      if (norm->is_training || norm->x != &y || op.attrs.Bool("channels_last") != channels_last)
        return {};
      const Value scale = Known(norm->scale);
      const Value bias = Known(norm->bias);
      const Value mean = Known(norm->running_mean);
      const Value variance = Known(norm->running_variance);
      for (const Value row : {scale, bias, mean, variance}) {
        if (!row || row.shape() != map.scale.shape()) return {};
      }
      const Value factor = scale / Sqrt(variance + op.attrs.Float("epsilon"));
      return ChannelMap{map.scale * factor, (map.shift - mean) * factor + bias};
    }
    if (op.inputs.size() != 2) return {};
    const bool first = op.inputs[0] == &y;
    const Value c = PerChannel(op.inputs[first ? 1 : 0], y, channels_last, map.scale.shape()[0]);
    if (!c) return {};
    if (name == "add") return ChannelMap{map.scale, map.shift + c};
    if (name == "subtract" && first) return ChannelMap{map.scale, map.shift - c};
    if (name == "subtract") return ChannelMap{-map.scale, c - map.shift};
    if (name == "multiply") return ChannelMap{map.scale * c, map.shift * c};
    if (name == "divide" && first) return ChannelMap{map.scale / c, map.shift / c};
    return {};
  }

  Var* NewConstant(const std::string& stem, Value value) {
    Var& var = program_.AddTemporary(program_.root(), stem, {TensorType(value.info())});
    AppendConstant(program_, var, value.info().known);
    return &var;
  }

  void Absorb(Op& layer) {
    folding_.emplace();
    const Value weights = Known(layer.inputs[1]);
    const bool has_bias = layer.inputs.size() == 3;
    const Value bias = has_bias ? Known(layer.inputs[2]) : Value();
    if (!weights || weights.shape().Count() == 0 || (has_bias && !bias)) return;

    // The weights are [groups, inputs, filters, taps], where an output channel is one filter of one
    // group. In an ordinary convolution, each filter counts as a group of its own.
    const Shape& shape = weights.shape();
    const bool transposed = layer.def->name == "conv_transpose";
    const int64_t groups = transposed ? layer.attrs.Int("groups") : shape[0];
    const int64_t filters = transposed ? shape[1] : 1;
    const Sizes row = {groups * filters};
    if (shape[0] % groups != 0) return;

    ChannelMap map = {Full(weights, row, 1), has_bias ? bias : Full(weights, row, 0)};
    Var* y = layer.outputs[0];
    while (def_use_.IsSingleAssignment(y) && def_use_.OnlyReader(y) != nullptr) {
      const Op& next = *def_use_.OnlyReader(y);
      if (next.outputs.size() != 1 || !def_use_.IsSingleAssignment(next.outputs[0])) break;
      const std::optional<ChannelMap> both =
          Compose(map, next, *y, layer.attrs.Bool("channels_last"));
      const auto finite = [](double x) { return std::isfinite(x); };
      if (!both || !AllElements(both->scale, finite) || !AllElements(both->shift, finite)) break;
      map = *both;
      y = next.outputs[0];
      absorbed_.insert(&next);
    }
    if (y == layer.outputs[0]) return;

    const std::string name = layer.inputs[1]->name;
    if (!AllElements(map.scale, [](double x) { return x == 1; })) {
      const Value split = Reshape(
          weights, {groups, shape[0] / groups, filters, shape.Count() / shape[0] / filters});
      const Value scaled = split * Reshape(map.scale, {groups, 1, filters, 1});
      layer.inputs[1] = NewConstant(name, Reshape(scaled, SizesOf(shape)));
    }
    layer.inputs.resize(3);
    layer.inputs[2] = NewConstant(name + ".bias", map.shift);
    layer.outputs[0] = y;
  }

  Program& program_;
  DefUse def_use_;
  std::unordered_set<const Op*> absorbed_;
  std::optional<FoldingBuilder> folding_;  // For one layer.
};

}  // namespace

void FoldIntoConvolutions(Program& program, const std::vector<std::string>& fetches) {
  ConvolutionFolder(program, fetches).Run();
}

}  // namespace oarlock::inference
