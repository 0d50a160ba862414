// Users write images as [batch, channels, ...], and kernels want the channels last. These views are
// transposes under names of their own, by which the compiler moves them to the program's edges.
#pragma once

#include "framework/value.h"

namespace oarlock {

Value ChannelsLast(Value x);
Value ChannelsFirst(Value x);

// Into and out of the kernels' order, for an op with the attribute "channels_last".
inline Value FromUserOrder(Value x, const Attrs& attrs) {
  return attrs.Bool("channels_last") || x.rank() < 3 ? x : ChannelsLast(x);
}
inline Value ToUserOrder(Value x, const Attrs& attrs) {
  return attrs.Bool("channels_last") || x.rank() < 3 ? x : ChannelsFirst(x);
}

// The image ops take one or two spatial axes, and the primitives two: a line becomes a column.
Value ToPlane(Value x);
Value FromPlane(Value x, int rank);

}  // namespace oarlock
