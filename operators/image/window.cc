#include "operators/image/window.h"

namespace oarlock {
namespace {

// So that no arithmetic on them overflows.
constexpr int64_t kLargestSetting = 1 << 24;

const Ints& Settings(const Attrs& attrs, const char* name, size_t count, int64_t least) {
  const Ints& values = attrs.Get<Ints>(name);
  const auto sound = [&](int64_t value) { return value >= least && value <= kLargestSetting; };
  Require(values.size() == count && std::all_of(values.begin(), values.end(), sound), "the ", name,
          " must be ", count, " numbers from ", least, " to ", kLargestSetting, ", not ",
          Shape(values));
  return values;
}

}  // namespace

Define WithWindow(Define define) {
  return define.Attr("strides", Ints{1, 1})
      .Attr("dilations", Ints{1, 1})
      .Attr("padding", Ints{0, 0, 0, 0})
      .Attr("same", false)
      .Attr("ceil", false)
      .Attr("overhang", false);
}

Attrs WindowAttrs(const Attrs& attrs) {
  Attrs window = WithWindow(Define("")).def().defaults;
  for (const auto& [name, value] : attrs) {
    if (window.Find(name) != nullptr) window.Set(name, value);
  }
  return window;
}

Window PlaceWindow(const Shape& image, const Ints& kernel, const Attrs& attrs) {
  Require(image.rank() == 4 && kernel.size() == 2, "it takes images with two spatial axes");
  const Ints& strides = Settings(attrs, "strides", 2, 1);
  const Ints& dilations = Settings(attrs, "dilations", 2, 1);
  const Ints& padding = Settings(attrs, "padding", 4, 0);
  Require(Shape(kernel).Count() <= kLargestSetting, "a window of ", Shape(kernel),
          " is above the limit of ", kLargestSetting, " elements");
  Window window;
  for (size_t i = 0; i < window.size(); ++i) {
    WindowAxis& axis = window[i];
    axis = {image[i + 1], kUnknownSize,   kernel[i],         strides[i],
            dilations[i], padding[2 * i], padding[2 * i + 1]};
    Require(axis.kernel == kUnknownSize || (axis.kernel > 0 && axis.kernel <= kLargestSetting),
            "a window cannot have the size ", axis.kernel);
    if (axis.input == kUnknownSize || axis.kernel == kUnknownSize) continue;
    const int64_t span = (axis.kernel - 1) * axis.dilation + 1;
    if (attrs.Bool("same")) {
      const int64_t reach = (CeilDiv(axis.input, axis.stride) - 1) * axis.stride + span;
      const int64_t total = std::max<int64_t>(reach - axis.input, 0);
      axis.before = total / 2;
      axis.after = total - axis.before;
    }
    const int64_t padded = axis.input + axis.before + axis.after;
    int64_t room = padded - span + (attrs.Bool("ceil") ? axis.stride - 1 : 0);
    if (attrs.Bool("overhang") && room < 0 && room > -axis.stride) room = 0;
    Require(axis.input > 0 && room >= 0, "a window of ", span, " does not fit a size of ",
            axis.input, ", padded to ", padded);
    axis.output = room / axis.stride + 1;
  }
  return window;
}

}  // namespace oarlock
