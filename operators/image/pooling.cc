// Pooling over a sliding window. The attribute "kernel" is the window's size.
#include <cmath>
#include <functional>
#include <limits>

#include "framework/program/frozen_costs.h"
#include "operators/checks.h"
#include "operators/cpu/image/pooling_kernel.h"
#include "operators/image/channels.h"
#include "operators/image/taps.h"
#include "operators/image/window.h"
#include "operators/ops.h"
#include "operators/reference.h"

namespace oarlock {
namespace {

Shape PooledShape(const Shape& image, const Attrs& attrs) {
  const Window window = PoolWindow(image, attrs);
  return {image[0], window[0].output, window[1].output, image[3]};
}

// (x, values): for each window, picks the element of `values` at the position of the first maximum
// of x. NaN counts as greater than every number, and a window that holds only padding gives 0.
ValueInfo PickType(Inputs in, const Attrs& attrs) {
  Require(Compatible(in[0].shape(), in[1].shape()), "the shapes differ");
  Check(in[0].dtype(), Accepts::kFloats);
  return {{in[1].dtype(), PooledShape(in[0].shape(), attrs)}};
}

// (x, values): zeros like x, with each window's value added at the place of its first maximum.
ValueInfo SpreadType(Inputs in, const Attrs& attrs) {
  Require(Compatible(PooledShape(in[0].shape(), attrs), in[1].shape()),
          "there must be one value for each window");
  return {{CommonType(in, Accepts::kFloats), in[0].shape()}};
}

// Calls `visit(element of x, element of the pooled image)` for each maximum. It spends no time on
// padding, of which there may be any amount.
template <class T, class Visit>
void ForEachMaximum(const DenseArray& x, const Attrs& attrs, const Visit& visit) {
  const auto [down, across] = PoolWindow(*x.shape, attrs);
  const int64_t channels = x.shape->back();
  const T* elements = x.data<T>();
  for (int64_t pixel = 0; pixel < x.shape->front() * down.output * across.output; ++pixel) {
    const int64_t column = pixel % across.output;
    const int64_t row = pixel / across.output % down.output;
    const int64_t image = pixel / across.output / down.output;
    const auto [top, bottom] = TapsWithin(down, row, 0, down.input);
    const auto [left, right] = TapsWithin(across, column, 0, across.input);
    for (int64_t channel = 0; channel < channels && top < bottom && left < right; ++channel) {
      int64_t best = -1;
      for (int64_t i = top; i < bottom; ++i) {
        const int64_t line = (image * down.input + down.Source(row, i)) * across.input;
        for (int64_t j = left; j < right; ++j) {
          const int64_t place = (line + across.Source(column, j)) * channels + channel;
          if (best < 0 || (!std::isnan(elements[best]) && !(elements[place] <= elements[best])))
            best = place;
        }
      }
      visit(best, pixel * channels + channel);
    }
  }
}

template <bool kSpread>
void MaximaReference(Arrays in, const DenseArray& out, const Attrs& attrs) {
  VisitFloat(in[0].dtype, [&]<class X>(X) {
    VisitDType(out.dtype, [&]<class T>(T) {
      const T* values = in[1].data<T>();
      AsVector<T>(out).setZero();
      ForEachMaximum<X>(in[0], attrs, [&](int64_t place, int64_t window) {
        if constexpr (!kSpread) out.data<T>()[window] = values[place];
        if constexpr (kSpread && std::is_same_v<X, T>) out.data<T>()[place] += values[window];
      });
    });
  });
}

// pick_maxima and spread_maxima are both linear in `values`, and each is the gradient of the other.
template <bool kSpread>
Define Maxima(const char* name, ShapeRule rule, const char* other) {
  return WithWindow(Primitive(name, std::move(rule)))
      .Arity(2)
      .Attr("kernel", Ints{1, 1})
      .Traits(kDenseInputs)
      .Reference(MaximaReference<kSpread>)
      .Kernel(Device::kCpu, [](const PrimitiveCall& call) { return cpu::MakeMaximaKernel(call); })
      .Gradient([other](const Forward& op, Value dy, int input) {
        return input == 1 ? Call(other, {op.input(0), dy}, op.attrs()) : Value();
      });
}

const Registered kPickMaxima = Maxima<false>("pick_maxima", PickType, "spread_maxima");
const Registered kSpreadMaxima = Maxima<true>("spread_maxima", SpreadType, "pick_maxima");

// Pools some 2-D images of one shape, all by the same windows.
using PoolImages = Values (*)(const Values& images, const Attrs&);

Values EachOf(Values values, const std::function<Value(Value)>& function) {
  for (Value& x : values) x = function(x);
  return values;
}

// Does that for any number of axes, and returns the results in the user's order. Maxima and means
// are separable, so a volume is pooled slice by slice, and then along its depth.
Values PoolAnyRank(const Values& images, const Attrs& attrs, PoolImages pool) {
  const Value x = images.front();
  if (x.rank() != kVolumeRank) {
    return EachOf(pool(EachOf(images, ToPlane), attrs),
                  [&](Value y) { return ToUserOrder(FromPlane(y, x.rank()), attrs); });
  }
  const Values slices = pool(EachOf(images, ToSlices), SliceAttrs(attrs));
  const Sizes slice = SizesOf(slices.front());
  const Values columns = EachOf(slices, [&](Value y) {
    return Reshape(y, {SizeOf(x, 0), SizeOf(x, 1), slice[1].Times(slice[2]), slice[3]});
  });
  Attrs depth = DepthAttrs(attrs);
  if (attrs.Find("divisor") != nullptr && attrs.Int("divisor") != 0) depth.Set("divisor", 1);
  return EachOf(pool(columns, depth), [&](Value y) {
    return ToUserOrder(Reshape(y, {SizeOf(y, 0), SizeOf(y, 1), slice[1], slice[2], slice[3]}),
                       attrs);
  });
}

// A window that each pixel meets this often along both axes is pooled in two passes.
constexpr int64_t kLeastSeparableOverlap = 4;

// (x, perhaps the index of each element)
Values PickAtMaxima(const Values& images, const Attrs& attrs) {
  const Value x = images.front();
  const Attrs window = WindowAttrs(attrs).Set("kernel", attrs.Get<Ints>("kernel"));
  // Large windows that overlap share the maxima of their rows.
  if (const auto [down, across] = PoolWindow(x.shape(), window);
      std::min(down.kernel / down.stride, across.kernel / across.stride) >= kLeastSeparableOverlap)
    return PickAtMaxima(PickAtMaxima(images, OneAxisAttrs(attrs, 1)), OneAxisAttrs(attrs, 0));
  Value has_taps;
  if (attrs.Bool("lowest") && CanMissImage(x.shape(), window)) {
    const Value ones = Full(x, {1, SizeOf(x, 1), SizeOf(x, 2), 1}, 1);
    has_taps = Call("pick_maxima", {ones, ones}, window) > 0;
  }
  const auto pick = [&](Value values, const Term& nothing) {
    const Value picked = Call("pick_maxima", {x, values}, window);
    return has_taps ? Where(has_taps, picked, nothing) : picked;
  };
  const Value maxima = pick(x, VisitFloat(x.dtype(), []<class T>(T) -> double {
                              return std::numeric_limits<T>::lowest();
                            }));
  return images.size() == 1 ? Values{maxima} : Values{maxima, pick(images[1], -1)};
}

// With `indices`, a second output tells where in its image each maximum lies. A window that holds
// only padding gives zeros, or with `lowest` the lowest float and the index -1.
Values MaxPool(Inputs in, const Attrs& attrs) {
  const Value x = FromUserOrder(in[0], attrs);
  if (!attrs.Bool("indices") || x.rank() < 3) return PoolAnyRank({x}, attrs, PickAtMaxima);
  Sizes pixels = SizesOf(x, 1, x.rank() - 1);
  pixels.push_back(1);
  const Value places = Reshape(Iota(x, Product(pixels), DType::kInt32), pixels);
  return PoolAnyRank({x, BroadcastTo(places, SizesOf(x))}, attrs, PickAtMaxima);
}

// Convolves each channel with ones.
Value WindowSums(Value x, const Attrs& attrs) {
  const Ints& kernel = attrs.Get<Ints>("kernel");
  const Value terms =
      Shape(kernel).Count() > frozen::kMostFloat32PoolTaps ? Cast(x, DType::kFloat64) : x;
  return Cast(Call("convolve", {terms, Full(terms, {x.shape()[3], 1, kernel[0], kernel[1]}, 1)},
                   WindowAttrs(attrs).Set("groups", std::max<int64_t>(x.shape()[3], 1))),
              x.dtype());
}

// Windows that do not overlap read each pixel once, so a convolution's copy of the image would not
// pay. They are summed one axis at a time instead.
bool AreDisjoint(const Window& window) {
  return std::ranges::all_of(window, [](const WindowAxis& axis) {
    return axis.dilation == 1 && axis.stride >= axis.kernel && axis.kernel <= axis.input;
  });
}

// Sums the disjoint windows along one axis of an image, or does the transpose of that.
Value SumsAlong(Value x, int axis, const WindowAxis& window, bool transposed) {
  if (window.kernel == 1 && window.stride == 1 && window.output == window.input) return x;
  const Value taps = Unsqueeze(Iota(x, window.output), {1}) * window.stride +
                     (Iota(x, window.kernel) - window.before);
  const Value ones = Full(x, SizesOf(taps), 1);
  return transposed ? SpreadBlend(x, axis, taps, ones, window.input) : Blend(x, axis, taps, ones);
}

// For each position, how many taps lie in the image, or with `padding` in the padded image.
Value TapCounts(Value near, const WindowAxis& axis, bool padding) {
  const Tensor counts({DType::kFloat64, {axis.output, 1}});
  int64_t position = 0;
  for (double& count : counts.elements<double>()) {
    const auto [first, end] = TapsWithin(axis, position++, padding ? axis.Source(0, 0) : 0,
                                         axis.input + (padding ? axis.after : 0));
    count = static_cast<double>(end - first);
  }
  return Cast(near.builder().Constant(counts), near.dtype());
}

Value Divisors(Value near, const Shape& image, const Attrs& attrs) {
  if (attrs.Int("divisor") != 0) return Term(attrs.Int("divisor")).Like(near);
  Window window = PoolWindow(image, attrs);
  const bool padding = !attrs.Bool("exclusive");
  for (WindowAxis& axis : window) axis.after = attrs.Bool("overhang") ? axis.before : axis.after;
  return Maximum(
      Unsqueeze(TapCounts(near, window[0], padding), {2}) * TapCounts(near, window[1], padding), 1);
}

// window_means and spread_means need known sizes, so they have their own shape rules and are
// lowered only in the plan. They are linear, and each is the gradient of the other.

ValueInfo MeansType(Inputs in, const Attrs& attrs) {
  return {{CommonType(in, Accepts::kFloats), PooledShape(in[0].shape(), attrs)}};
}

Value Means(Value x, const Attrs& attrs) {
  const Shape pooled = PooledShape(x.shape(), attrs);
  if (pooled.Count() == 0) return Full(x, SizesOf(pooled), 0);
  const Window window = PoolWindow(x.shape(), attrs);
  const Value sums = AreDisjoint(window)
                         ? SumsAlong(SumsAlong(x, 1, window[0], false), 2, window[1], false)
                         : WindowSums(x, attrs);
  return sums / Divisors(x, x.shape(), attrs);
}

// (means, the shape of the image)
ValueInfo SharesType(Inputs in, const Attrs& attrs) {
  const Shape image = ShapeFrom(in[1]);
  Require(Compatible(PooledShape(image, attrs), in[0].shape()),
          "there must be one value for each window");
  return {{CommonType(in.first(1), Accepts::kFloats), image}};
}

Value Shares(Value means, Value sizes, const Attrs& attrs) {
  const Shape image = ShapeFrom(sizes);
  if (means.shape().Count() == 0) return Full(means, SizesOf(image), 0);
  const Ints& kernel = attrs.Get<Ints>("kernel");
  const Value shares = means / Divisors(means, image, attrs);
  if (const Window window = PoolWindow(image, attrs); AreDisjoint(window))
    return SumsAlong(SumsAlong(shares, 2, window[1], true), 1, window[0], true);
  return Call("convolve_input",
              {shares, Full(means, {image[3], 1, kernel[0], kernel[1]}, 1),
               Vector(means.builder(), {image[1], image[2]})},
              WindowAttrs(attrs).Set("groups", std::max<int64_t>(image[3], 1)));
}

// A window's sum is divided by its number of taps. With `exclusive`, the padding does not count. A
// `divisor` other than 0 takes the place of that number.
Define Averaging(Define define) {
  return WithWindow(std::move(define))
      .Attr("kernel", Ints{1, 1})
      .Attr("exclusive", true)
      .Attr("divisor", 0);
}

const Registered kWindowMeans =
    Averaging(Composite("window_means", Means))
        .Infer(MeansType)
        .Gradient([](const Forward& op, Value dy) {
          return Call("spread_means", {dy, ShapeOf(op.input())}, op.attrs());
        });

const Registered kSpreadMeans = Averaging(Composite("spread_means", Shares))
                                    .SizeInput(1)
                                    .Infer(SharesType)
                                    .Gradient([](const Forward& op, Value dx) {
                                      return Call("window_means", {dx}, op.attrs());
                                    });

Values AverageImages(const Values& images, const Attrs& attrs) {
  Attrs own = WindowAttrs(attrs);
  for (const char* name : {"kernel", "exclusive", "divisor"}) own.Set(name, *attrs.Find(name));
  return {Call("window_means", images, own)};
}

Value AveragePool(Value x, const Attrs& attrs) {
  return PoolAnyRank({FromUserOrder(x, attrs)}, attrs, AverageImages).front();
}

const Registered kMaxPool = WithWindow(Composite("max_pool", MaxPool))
                                .Attr("kernel", Ints{1, 1})
                                .Attr("indices", false)
                                .Attr("lowest", false)
                                .Attr("channels_last", false)
                                .Traits(kBounded);
const Registered kAvgPool =
    Averaging(Composite("avg_pool", AveragePool)).Attr("channels_last", false).Traits(kBounded);

}  // namespace
}  // namespace oarlock
