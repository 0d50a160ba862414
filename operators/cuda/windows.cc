#include "operators/cuda/windows.h"

#include <algorithm>
#include <utility>

#include "framework/registry.h"

namespace oarlock::cuda {
namespace {

// There is no device to query while planning, so cuDNN's workspace is sized by a rule, and an
// algorithm that fits is chosen later. By cuDNN 9.19's heuristics for an H100, the good engines
// need as much as all three tensors together. The rule always gives that, and as much again up to
// this limit, for engines that pad the channels.
constexpr int64_t kLargestMargin = 256 << 20;
constexpr int64_t kSpareWorkspace = 1 << 20;

Words WindowWords(const PrimitiveCall& call, const Window& window) {
  Words words = {call.output(), call.inputs[0], call.inputs[1]};
  for (const WindowAxis& axis : window)
    words.insert(words.end(),
                 {axis.input, axis.output, axis.kernel, axis.stride, axis.dilation, axis.before});
  return words;
}

// cuDNN rejects empty tensors, and its sizes are 32-bit ints.
constexpr int64_t kLargestCount = std::numeric_limits<int32_t>::max();
bool FitsCudnnInt(const Shape& shape) {
  return shape.Count() > 0 && shape.Count() <= kLargestCount;
}
bool FitsCudnnInt(const WindowAxis& axis) {
  return std::max({axis.stride, axis.dilation * axis.kernel,
                   axis.input + 2 * (axis.before + axis.after)}) <= kLargestCount / 4;
}

// Whether cuDNN, which pads both ends alike and keeps whole windows only, finds the same windows.
bool IsSymmetric(const WindowAxis& axis) {
  const int64_t slack = axis.input + 2 * axis.before - (axis.kernel - 1) * axis.dilation - 1;
  return slack >= 0 && slack / axis.stride + 1 == axis.output;
}

Operand Permuted(Operand x, const std::array<int, 4>& order) {
  const Layout old = x.layout;
  for (int axis = 0; axis < 4; ++axis) {
    x.layout.shape[axis] = old.shape[order[axis]];
    x.layout.strides[axis] = old.strides[order[axis]];
  }
  return x;
}

// From [batch, height, width, channels] to cuDNN's order of sizes, and back.
Operand ChannelsSecond(const Operand& x) { return Permuted(x, {0, 3, 1, 2}); }
Operand ChannelsFourth(const Operand& x) { return Permuted(x, {0, 2, 3, 1}); }

std::array<int, 4> AsInts(const Shape& shape) {
  std::array<int, 4> sizes;
  std::ranges::copy(shape, sizes.begin());
  return sizes;
}

Descriptors Describe(const Operand& x, const Shape& w, const Operand& y, const Window& window,
                     int64_t groups, bool channels_last) {
  const auto both = [&](int64_t WindowAxis::* field) {
    return std::array{static_cast<int>(window[0].*field), static_cast<int>(window[1].*field)};
  };
  return {x.dtype,
          channels_last,
          AsInts(x.shape()),
          AsInts(w),
          AsInts(y.shape()),
          both(&WindowAxis::before),
          both(&WindowAxis::stride),
          both(&WindowAxis::dilation),
          static_cast<int>(groups)};
}

// One of our tensors, and the tensor that cuDNN is given in its place: a copy, if the layout or the
// padding requires one. Both have their axes in cuDNN's order.
struct StandIn {
  Operand ours;
  Operand whole;
  Operand part;  // The part of `whole` that corresponds to `ours`. The rest is padding.

  StandIn(Recipe& recipe, const Operand& tensor, bool channels_last, const Shape& padded,
          const Ints& before)
      : ours(tensor), whole(tensor), part(tensor) {
    if (padded == ours.shape() && (channels_last ? ChannelsFourth(ours) : ours).layout.IsDense())
      return;
    whole = recipe.Temporary(
        ours.dtype, channels_last ? Shape{padded[0], padded[2], padded[3], padded[1]} : padded);
    part = whole = channels_last ? ChannelsSecond(whole) : whole;
    for (int axis = 2; axis < 4; ++axis)
      part.layout = part.layout.Slice(axis, before[axis - 2], ours.shape()[axis]);
  }
};

void AddCudnnConvolution(Recipe& recipe, const PrimitiveCall& call, const Convolution& c) {
  const Operand& x = c.unknown == Convolution::kInput ? call.output() : call.inputs[0];
  const Operand& w = c.unknown == Convolution::kWeights ? call.output() : call.inputs[1];
  const Operand& y = c.unknown == Convolution::kOutput
                         ? call.output()
                         : call.inputs[c.unknown == Convolution::kInput ? 0 : 1];
  Window window = c.window;
  Shape padded = ChannelsSecond(x).shape();
  Ints before = {0, 0};
  for (int i = 0; i < 2; ++i) {
    WindowAxis& axis = window[i];
    if (IsSymmetric(axis)) continue;
    const int64_t span = (axis.output - 1) * axis.stride + (axis.kernel - 1) * axis.dilation + 1;
    padded[i + 2] = std::max(span, axis.before + axis.input);
    before[i] = std::exchange(axis.before, 0);
  }
  if (!FitsCudnnInt(padded)) return;

  // cuDNN's float64 convolutions support only the channels-first layout.
  const bool channels_last = x.dtype == DType::kFloat32;
  // Indexed by Convolution::Unknown.
  const std::array tensors = {
      StandIn(recipe, ChannelsSecond(y), channels_last, ChannelsSecond(y).shape(), {0, 0}),
      StandIn(recipe, ChannelsSecond(x), channels_last, padded, before),
      StandIn(recipe, w, channels_last, w.shape(), {0, 0})};
  const StandIn& result = tensors[c.unknown];
  int64_t bytes = 0;
  for (const StandIn& tensor : tensors) {
    bytes += tensor.whole.size() * ItemSize(x.dtype);
    if (&tensor == &result) continue;
    if (tensor.whole != tensor.part) recipe.Clear(tensor.whole);
    if (tensor.part != tensor.ours) recipe.Copy(tensor.ours, tensor.part);
  }
  bytes += std::min(bytes, kLargestMargin) + kSpareWorkspace;
  const auto& [cudnn_y, cudnn_x, cudnn_w] = tensors;
  recipe.commands.emplace_back(CudnnConvolution{
      c.unknown, Describe(cudnn_x.whole, w.shape(), cudnn_y.whole, window, c.groups, channels_last),
      cudnn_x.whole, cudnn_w.whole, cudnn_y.whole, recipe.Temporary(DType::kUInt8, {bytes}),
      bytes});
  if (result.part != result.ours) recipe.Copy(result.part, result.ours);
}

bool SuitsCudnn(const PrimitiveCall& call, const Window& window) {
  return FitsCudnnInt(call.inputs[0].shape()) && FitsCudnnInt(call.inputs[1].shape()) &&
         FitsCudnnInt(call.output().shape()) && FitsCudnnInt(window[0]) && FitsCudnnInt(window[1]);
}

}  // namespace

void AddConvolution(Recipe& recipe, const PrimitiveCall& call) {
  const Convolution c = ConvolutionOf(call).value();
  Words words = WindowWords(call, c.window);
  words.insert(words.end(), {c.images, c.groups, c.channels, c.filters});
  recipe.ForEach(call.output().size(),
                 Str("Convolve<", DeviceType(call.output().dtype), ", ", int{c.unknown}, '>'),
                 words);
  if (!SuitsCudnn(call, c.window)) return;
  recipe.without_cudnn = std::exchange(recipe.commands, {});
  AddCudnnConvolution(recipe, call, c);
  if (recipe.commands.empty()) recipe.commands = std::exchange(recipe.without_cudnn, {});
}

// This is not left to cuDNN, whose max pooling is reported to start from the lowest finite number,
// and so to be wrong for a window of minus infinity.
void AddMaxima(Recipe& recipe, const PrimitiveCall& call) {
  const Operand& x = call.inputs[0];
  const Operand& values = call.inputs[1];
  const bool spread = call.def->name == "spread_maxima";
  const Window window = PlaceWindow(x.shape(), call.attrs.Get<Ints>("kernel"), call.attrs);
  Words words = WindowWords(call, window);
  words.emplace_back(x.shape().back());
  recipe.ForEach(
      call.output().size(),
      Str("Maxima<", DeviceType(values.dtype), ", ", DeviceType(x.dtype), ", ", spread, '>'),
      words);
}

}  // namespace oarlock::cuda
