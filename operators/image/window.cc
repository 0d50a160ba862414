#include "operators/image/window.h"

namespace oarlock {
namespace {

// The limit on strides, dilations, padding and window sizes, so that arithmetic on them cannot
// overflow.
constexpr int64_t kLargestSetting = 1 << 24;

const Ints& Settings(const Attrs& attrs, const char* name, size_t count, int64_t least) {
  const Ints& values = attrs.Get<Ints>(name);
  const auto sound = [&](int64_t value) { return value >= least && value <= kLargestSetting; };
  Require(values.size() == count && std::all_of(values.begin(), values.end(), sound), "the ", name,
          " must be ", count, " numbers from ", least, " to ", kLargestSetting, ", not ",
          Shape(values));
  return values;
}

int64_t Span(const WindowAxis& axis) { return (axis.kernel - 1) * axis.dilation + 1; }

void PadSame(WindowAxis& axis, bool odd_first) {
  const int64_t reach = (CeilDiv(axis.input, axis.stride) - 1) * axis.stride + Span(axis);
  const int64_t total = std::max<int64_t>(reach - axis.input, 0);
  axis.before = odd_first ? total - total / 2 : total / 2;
  axis.after = total - axis.before;
}

int64_t CountWindows(const WindowAxis& axis, const Attrs& attrs) {
  const bool ceil = attrs.Bool("ceil");
  const bool trim = attrs.Bool("trim");
  const int64_t padded = axis.input + axis.before + axis.after;
  int64_t slack = padded - Span(axis);
  // Integer division rounds toward zero, so a negative quotient is already rounded up.
  if (ceil && (slack > 0 || !trim)) slack += axis.stride - 1;
  const int64_t count = slack / axis.stride + 1;
  Require((axis.input > 0 || count == 0) && (trim || attrs.Bool("overhang") ? count : slack) >= 0,
          "a window of ", Span(axis), " does not fit a size of ", axis.input, ", padded to ",
          padded);
  return ceil && trim && axis.Source(count - 1, 0) >= axis.input ? count - 1 : count;
}

constexpr int kNeutralAxis = -1;  // The window does nothing along it.

// Chooses two axes from attributes that have `rank` of them.
Attrs TwoAxes(Attrs attrs, int64_t rank, const std::array<int, 2>& axes) {
  const auto keep = [&](const char* name, int64_t per_axis, int64_t neutral) {
    if (attrs.Find(name) == nullptr || attrs.Get<Ints>(name).empty()) return;
    const Ints& all = attrs.Get<Ints>(name);
    Require(std::ssize(all) == rank * per_axis, "the ", name, " must be ", rank * per_axis,
            " numbers, not ", Shape(all));
    Ints kept;
    for (const int axis : axes) {
      for (int64_t i = 0; i < per_axis; ++i)
        kept.push_back(axis == kNeutralAxis ? neutral : all[axis * per_axis + i]);
    }
    attrs.Set(name, kept);
  };
  for (const char* name : {"kernel", "strides", "dilations", "output_size"}) keep(name, 1, 1);
  keep("output_padding", 1, 0);
  keep("padding", 2, 0);
  return attrs;
}

}  // namespace

Attrs SliceAttrs(const Attrs& attrs) { return TwoAxes(attrs, 3, {1, 2}); }
Attrs DepthAttrs(const Attrs& attrs) { return TwoAxes(attrs, 3, {0, kNeutralAxis}); }

Attrs OneAxisAttrs(const Attrs& attrs, int axis) {
  return TwoAxes(attrs, 2, {axis == 0 ? 0 : kNeutralAxis, axis == 1 ? 1 : kNeutralAxis});
}

Define WithWindow(Define define) {
  return define.Attr("strides", Ints{1, 1})
      .Attr("dilations", Ints{1, 1})
      .Attr("padding", Ints{0, 0, 0, 0})
      .Attr("same", false)
      .Attr("odd_first", false)
      .Attr("ceil", false)
      .Attr("overhang", false)
      .Attr("trim", false);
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
    if (attrs.Bool("same")) PadSame(axis, attrs.Bool("odd_first"));
    axis.output = attrs.Bool("same") && axis.input == 0 ? 0 : CountWindows(axis, attrs);
  }
  return window;
}

Window PoolWindow(const Shape& image, const Attrs& attrs) {
  const Shape kernel = attrs.Get<Ints>("kernel");
  Require(kernel.IsKnown(), "a window cannot have the size ", kernel);
  return PlaceWindow(image, kernel, attrs);
}

std::pair<int64_t, int64_t> TapsWithin(const WindowAxis& axis, int64_t position, int64_t low,
                                       int64_t high) {
  const auto taps_below = [&](int64_t bound) {
    const int64_t distance = std::max<int64_t>(bound - axis.Source(position, 0), 0);
    return std::min(CeilDiv(distance, axis.dilation), axis.kernel);
  };
  return {taps_below(low), taps_below(high)};
}

bool CanMissImage(const Shape& image, const Attrs& attrs) {
  return std::ranges::any_of(PoolWindow(image, attrs), [&](const WindowAxis& axis) {
    if (axis.output == kUnknownSize) {
      const int64_t more = attrs.Bool("ceil") && !attrs.Bool("trim") ? axis.stride - 1 : 0;
      return axis.dilation > 1 || std::max(axis.before, axis.after + more) >= axis.kernel;
    }
    const auto misses = [&](int64_t position) {
      const auto [first, end] = TapsWithin(axis, position, 0, axis.input);
      return first == end;
    };
    return axis.output > 0 && (axis.dilation > axis.input || misses(0) || misses(axis.output - 1));
  });
}

}  // namespace oarlock
