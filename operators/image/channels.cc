#include "operators/image/channels.h"

#include <algorithm>
#include <numeric>

#include "framework/registry.h"
#include "operators/ops.h"

namespace oarlock {

Value ChannelsLast(Value x) { return Call("channels_last", {x}); }
Value ChannelsFirst(Value x) { return Call("channels_first", {x}); }

Value ToPlane(Value x) {
  Require(x.rank() == 3 || x.rank() == 4, "it takes a rank of 3, 4 or 5, not ", x.rank());
  return x.rank() == 3 ? Unsqueeze(x, {2}) : x;
}

Value FromPlane(Value x, int rank) { return rank == 3 ? Squeeze(x, {2}) : x; }

Value ToSlices(Value volume) {
  return Reshape(volume, {Product(SizesOf(volume, 0, 2)), SizeOf(volume, 2), SizeOf(volume, 3),
                          SizeOf(volume, 4)});
}

Value FromSlices(Value slices, const Size& batch, const Size& depth) {
  return Reshape(slices, {batch, depth, SizeOf(slices, 1), SizeOf(slices, 2), SizeOf(slices, 3)});
}

namespace {

// Moves the channel entry of a per-axis list, such as a shape or strides, to just after the batch
// (kFirst) or to the end. `batch` is the index of the batch axis.
template <bool kFirst>
Ints Moved(Ints axes, int batch = 0) {
  const auto begin = axes.begin() + batch + 1;
  std::rotate(begin, kFirst ? axes.end() - 1 : begin + 1, axes.end());
  return axes;
}

template <bool kFirst>
Define MoveChannels(const char* name) {
  const auto rule = [](Inputs in, const Attrs&) {
    Require(in[0].rank() >= 3, "it takes a batch, channels and at least one more axis");
    return ValueInfo{{in[0].dtype(), Moved<kFirst>(in[0].shape())}};
  };
  return Primitive(name, rule)
      .View([](const Layout& x, Inputs, const Attrs&, const Shape& shape) {
        return Layout{shape, Moved<kFirst>(x.strides), x.offset};
      })
      .Batch(0,
             [](Inputs in, const Attrs&, const auto&, const Shape& output) {
               Ints axes(output.rank());
               std::iota(axes.begin(), axes.end(), 0);
               return Transpose(in[0], Moved<kFirst>(axes, 1));
             })
      .Gradient(
          [](const Forward&, Value dy) { return kFirst ? ChannelsLast(dy) : ChannelsFirst(dy); });
}

const Registered kChannelsFirst = MoveChannels<true>("channels_first");
const Registered kChannelsLast = MoveChannels<false>("channels_last");

}  // namespace
}  // namespace oarlock
