// Users write images as [batch, channels, ...], but kernels want the channels last. These views are
// transposes with their own op names, so that the compiler can recognise them and move them to the
// program's edges.
#pragma once

#include "framework/program/value.h"
#include "operators/size.h"

namespace oarlock {

Value ChannelsLast(Value x);
Value ChannelsFirst(Value x);

// Convert to and from the kernels' channels-last order, for an op with the attribute
// "channels_last".
inline Value FromUserOrder(Value x, const Attrs& attrs) {
  return attrs.Bool("channels_last") || x.rank() < 3 ? x : ChannelsLast(x);
}
inline Value ToUserOrder(Value x, const Attrs& attrs) {
  return attrs.Bool("channels_last") || x.rank() < 3 ? x : ChannelsFirst(x);
}

// The image ops take one to three spatial axes, but the primitives always take two. So a 1-D image
// is treated as a 2-D image of width 1.
Value ToPlane(Value x);
Value FromPlane(Value x, int rank);

// A volume [batch, depth, height, width, channels] is treated as batch * depth images.
inline constexpr int kVolumeRank = 5;
Value ToSlices(Value volume);
Value FromSlices(Value slices, const Size& batch, const Size& depth);

}  // namespace oarlock
