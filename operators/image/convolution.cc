#include "operators/image/convolution.h"

#include "framework/program.h"
#include "operators/checks.h"
#include "operators/cpu/image/convolution_kernel.h"
#include "operators/image/channels.h"
#include "operators/image/taps.h"
#include "operators/ops.h"
#include "operators/reference.h"

namespace oarlock {

Convolution::Convolution(Unknown unknown, const Shape& first, const Shape& second,
                         const Shape& output, const Attrs& attrs)
    : unknown(unknown), groups(attrs.Int("groups")) {
  const Shape& x = unknown == kInput ? output : first;
  const Shape& w = unknown == kWeights ? output : second;
  window = PlaceWindow(x, w.Sub(2, 4), attrs);
  images = x[0];
  channels = w[1];
  filters = w[0] / groups;
}

std::optional<Convolution> ConvolutionOf(const PrimitiveCall& call) {
  // Indexed by Convolution::Unknown.
  constexpr std::array kNames = {"convolve", "convolve_input", "convolve_weights"};
  const auto* const found = std::find(kNames.begin(), kNames.end(), call.def->name);
  if (found == kNames.end()) return std::nullopt;
  return Convolution(static_cast<Convolution::Unknown>(found - kNames.begin()),
                     call.inputs[0].shape(), call.inputs[1].shape(), call.output().shape(),
                     call.attrs);
}

namespace {

int64_t Groups(const Attrs& attrs) {
  const int64_t groups = attrs.Int("groups");
  Require(groups > 0 && groups <= std::numeric_limits<int32_t>::max(), "there cannot be ", groups,
          " groups");
  return groups;
}

int64_t Times(int64_t size, int64_t groups) {
  return size == kUnknownSize ? size : Shape{size, groups}.Count();
}

Shape OutputShape(const Shape& x, const Shape& w, const Attrs& attrs) {
  const int64_t groups = Groups(attrs);
  Require(w.rank() == 4, "the weights must have the rank of the input");
  const Window window = PlaceWindow(x, w.Sub(2, 4), attrs);
  Require(window[0].output != 0 && window[1].output != 0, "no window fits the image");
  Require(Compatible(x[3], Times(w[1], groups)), "the input has ", x[3],
          " channels, but the weights take ", w[1], groups > 1 ? Str(" in each of ", groups) : "");
  Require(w[0] == kUnknownSize || w[0] % groups == 0, w[0], " filters do not divide into ", groups,
          " groups");
  return {x[0], window[0].output, window[1].output, w[0]};
}

// (x, w)
ValueInfo OutputType(Inputs in, const Attrs& attrs) {
  return {{CommonType(in, Accepts::kFloats), OutputShape(in[0].shape(), in[1].shape(), attrs)}};
}

Shape TwoSizes(Inputs in) {
  Shape sizes = ShapeFrom(in[2]);
  Require(in[0].rank() == 4 && in[1].rank() == 4 && sizes.rank() == 2,
          "it takes two tensors of rank 4, and two sizes");
  return sizes;
}

// (y, w, [height, width])
ValueInfo InputType(Inputs in, const Attrs& attrs) {
  const Shape size = TwoSizes(in);
  const Shape& y = in[0].shape();
  const Shape& w = in[1].shape();
  Require(Compatible(y[3], w[0]), "the input has ", y[3], " channels, but the weights take ", w[0]);
  const Shape x = {y[0], size[0], size[1], Times(w[1], Groups(attrs))};
  Require(Compatible(OutputShape(x, w, attrs), y), "the output cannot have the size ", size);
  return {{CommonType(in.first(2), Accepts::kFloats), x}};
}

// (x, y, [rows, columns])
ValueInfo WeightsType(Inputs in, const Attrs& attrs) {
  const Shape size = TwoSizes(in);
  const Shape& x = in[0].shape();
  const Shape& y = in[1].shape();
  const Shape w = {y[3], x[3] == kUnknownSize ? x[3] : x[3] / Groups(attrs), size[0], size[1]};
  Require(Compatible(OutputShape(x, w, attrs), y), "the weights cannot have the size ", size);
  return {{CommonType(in.first(2), Accepts::kFloats), w}};
}

template <Convolution::Unknown kUnknown>
void Reference(Arrays in, const DenseArray& out, const Attrs& attrs) {
  const Convolution c(kUnknown, *in[0].shape, *in[1].shape, *out.shape, attrs);
  VisitFloat(out.dtype, [&]<class T>(T) {
    const T* first = in[0].data<T>();
    const T* second = in[1].data<T>();
    auto sums = AsVector<T>(out);
    sums.setZero();
    ForEachTap(c.window, c.images, [&](int64_t from, int64_t to, int64_t tap) {
      for (int64_t filter = 0; filter < c.groups * c.filters; ++filter) {
        for (int64_t channel = 0; channel < c.channels; ++channel) {
          const int64_t x = (from * c.groups + filter / c.filters) * c.channels + channel;
          const int64_t w = (filter * c.channels + channel) * c.taps() + tap;
          const int64_t y = to * c.groups * c.filters + filter;
          if (kUnknown == Convolution::kOutput) sums[y] += first[x] * second[w];
          if (kUnknown == Convolution::kInput) sums[x] += first[y] * second[w];
          if (kUnknown == Convolution::kWeights) sums[w] += first[x] * second[y];
        }
      }
    });
  });
}

Value Output(Value x, Value w, const Attrs& attrs) { return Call("convolve", {x, w}, attrs); }

Value InputLike(Value x, Value y, Value w, const Attrs& attrs) {
  return Call("convolve_input", {y, w, Vector(y.builder(), SizesOf(x, 1, 3))}, attrs);
}

Value WeightsLike(Value w, Value x, Value y, const Attrs& attrs) {
  return Call("convolve_weights", {x, y, Vector(y.builder(), SizesOf(w, 2, 4))}, attrs);
}

template <Convolution::Unknown kUnknown>
Define Solving(const char* name, ShapeRule rule) {
  return WithWindow(Primitive(name, std::move(rule)))
      .Attr("groups", 1)
      .Traits(kCostly | kDenseInputs | kFlushes | kBounded)
      .Reference(Reference<kUnknown>)
      .Kernel(Device::kCpu, [](const PrimitiveCall& call) {
        return cpu::MakeConvolutionKernel(
            call, {kUnknown, call.inputs[0].shape(), call.inputs[1].shape(), call.output().shape(),
                   call.attrs});
      });
}

const Registered kConvolve =
    Solving<Convolution::kOutput>("convolve", OutputType)
        .Arity(2)
        .Gradient([](const Forward& op, Value dy, int input) {
          return input == 0 ? InputLike(op.input(0), dy, op.input(1), op.attrs())
                            : WeightsLike(op.input(1), op.input(0), dy, op.attrs());
        });

const Registered kConvolveInput =
    Solving<Convolution::kInput>("convolve_input", InputType)
        .Arity(3)
        .SizeInput(2)
        .Gradient([](const Forward& op, Value dx, int input) {
          return input == 0 ? Output(dx, op.input(1), op.attrs())
                            : WeightsLike(op.input(1), dx, op.input(0), op.attrs());
        });

Attrs PrimitiveAttrs(const Attrs& attrs) {
  return WindowAttrs(attrs).Set("groups", attrs.Int("groups"));
}

Value WeightsGradient(const Forward& op, Value dw, int input) {
  const Attrs attrs = PrimitiveAttrs(op.attrs());
  return input == 0 ? InputLike(op.input(0), op.input(1), dw, attrs)
                    : Output(op.input(0), dw, attrs);
}

const Registered kConvolveWeights = Solving<Convolution::kWeights>("convolve_weights", WeightsType)
                                        .Arity(3)
                                        .SizeInput(2)
                                        .KeepZeros([](Op& op, int gradient) {
                                          op.def = &FindOp("masked_convolve_weights");
                                          op.attrs.Set("gradient", gradient);
                                        })
                                        .Gradient(WeightsGradient);

// Reshapes to [images, height, width, groups, channels per group].
Value ByGroup(Value x, int64_t groups) {
  Sizes sizes = SizesOf(x, 0, 3);
  sizes.insert(sizes.end(), {groups, x.shape()[3] / groups});
  return Reshape(x, sizes);
}

// The gradient of the weights under a mask. Pixels that are multiplied only by zeros of the
// gradient are zeroed first, so that a NaN in them has no effect; see framework/passes/masks.h.
Value WeightsOfReadPixels(Inputs in, const Attrs& given) {
  const Attrs attrs = PrimitiveAttrs(given);
  const Shape weights = WeightsType(in, attrs).shape;
  const int64_t groups = attrs.Int("groups");
  const int gradient = given.Int("gradient") == 0 ? 0 : 1;
  const Value factor = in[1 - gradient];
  const Value is_live =
      Cast(NotEqual(Sum(Abs(ByGroup(in[gradient], groups)), {4}), 0), factor.dtype());
  const Value ones = Full(factor, {groups, 1, weights[2], weights[3]}, 1);
  const Value readers =
      gradient == 0 ? Output(is_live, ones, attrs) : InputLike(factor, is_live, ones, attrs);
  Values inputs(in.begin(), in.end());
  inputs[1 - gradient] =
      Reshape(Where(Unsqueeze(readers > 0.5, {4}), ByGroup(factor, groups), 0), SizesOf(factor));
  return Call("convolve_weights", inputs, attrs);
}

const Registered kMaskedConvolveWeights =
    WithWindow(Composite("masked_convolve_weights", WeightsOfReadPixels))
        .Arity(3)
        .Attr("groups", 1)
        .Attr("gradient", 1)
        .Masks()
        .SizeInput(2)
        .Infer(WeightsType)
        .Traits(kCostly)
        .Gradient(WeightsGradient);

// The ops that users write: (x, w), and perhaps a bias. Up to Finish, the channels are last.

Value ConvolveImages(Value x, Value w, const Attrs& attrs) {
  OutputShape(x.shape(), w.shape(), attrs);
  // A pointwise convolution is a matrix product, which can fuse the ops after it as its epilogue.
  const bool pointwise = w.shape().Sub(2, 4) == Shape{1, 1} && attrs.Int("groups") == 1 &&
                         attrs.Get<Ints>("strides") == Ints{1, 1} &&
                         attrs.Get<Ints>("padding") == Ints{0, 0, 0, 0};
  return pointwise ? MatMul(x, Squeeze(w, {2, 3}), false, true)
                   : Output(x, w, PrimitiveAttrs(attrs));
}

// A 3-D convolution is a 2-D one on images that hold, as further channels, all the slices of the
// volume that a window covers.
class DepthWindows {
 public:
  // `depth` is that of the convolution's input.
  DepthWindows(Value w, const Size& depth, const Attrs& attrs)
      : w_(w), depth_(depth), kernel_(SizeOf(w, 2)), groups_(Groups(attrs)) {
    const WindowAxis axis = PlaceWindow({1, depth.is_known() ? depth.number() : kUnknownSize, 1, 1},
                                        {w.shape()[2], 1}, DepthAttrs(attrs))[0];
    Require(!attrs.Bool("ceil") && !attrs.Bool("trim") && !attrs.Bool("overhang"),
            "all windows must fit in the volume");
    const Size span = kernel_.Minus(1).Times(axis.dilation).Plus(1);
    Size before = axis.before;
    count_ = depth.Plus(axis.before + axis.after + axis.stride).Minus(span).Over(axis.stride);
    if (attrs.Bool("same")) {
      count_ = depth.Plus(axis.stride - 1).Over(axis.stride);
      const Size lacking = count_.Minus(1).Times(axis.stride).Plus(span).Minus(depth);
      before = Size(Maximum(lacking.In(w.builder()), 0)).Plus(attrs.Bool("odd_first")).Over(2);
    }
    if (axis.kernel == 1 && axis.stride == 1 && axis.before + axis.after == 0) return;
    taps_ = Reshape(Unsqueeze(Iota(w, count_), {1}) * axis.stride +
                        Iota(w, kernel_) * axis.dilation - before.In(w.builder()),
                    {count_.Times(kernel_), 1});
  }

  const Size& count() const { return count_; }

  // [filters, depth * channels, rows, columns]
  Value Weights() const {
    return Reshape(Transpose(w_, {0, 2, 1, 3, 4}),
                   {SizeOf(w_, 0), kernel_.Times(SizeOf(w_, 1)), SizeOf(w_, 3), SizeOf(w_, 4)});
  }

  // Returns one image for each window, whose channels are [group, tap, channel].
  Value Unfold(Value volume) const {
    if (!taps_) return ToSlices(volume);
    const Size images = SizeOf(volume, 0).Times(count_);
    const Value slices =
        Reshape(Blend(volume, 1, taps_, Ones()),
                {images, kernel_, Product(SizesOf(volume, 2, 4)).Times(groups_), SizeOf(w_, 1)});
    return Reshape(Transpose(slices, {0, 2, 1, 3}), {images, SizeOf(volume, 2), SizeOf(volume, 3),
                                                     kernel_.Times(SizeOf(volume, 4))});
  }

  // The transpose of Unfold.
  Value Fold(Value images, const Size& batch) const {
    if (!taps_) return FromSlices(images, batch, count_);
    const Size channels = SizeOf(w_, 1);
    const Value split = Reshape(
        images,
        {SizeOf(images, 0), Product(SizesOf(images, 1, 3)).Times(groups_), kernel_, channels});
    const Value slices =
        Reshape(Transpose(split, {0, 2, 1, 3}), {batch, count_.Times(kernel_), SizeOf(images, 1),
                                                 SizeOf(images, 2), channels.Times(groups_)});
    return SpreadBlend(slices, 1, taps_, Ones(), depth_);
  }

 private:
  Value Ones() const { return Full(w_, SizesOf(taps_), 1); }

  Value w_;
  Size depth_;
  Size kernel_;
  int64_t groups_;
  Size count_ = 0;
  Value taps_;  // The slice that each tap of each window reads. None if the windows are the slices.
};

Value ConvolveVolumes(Value x, Value w, const Attrs& attrs) {
  const Shape& volume = x.shape();
  const Shape& weights = w.shape();
  OutputShape({volume[0], volume[2], volume[3], volume[4]},
              {weights[0], weights[1], weights[3], weights[4]}, SliceAttrs(attrs));
  const DepthWindows windows(w, SizeOf(x, 1), attrs);
  const Value images = windows.Unfold(x);
  return FromSlices(ConvolveImages(images, windows.Weights(), SliceAttrs(attrs)), SizeOf(x, 0),
                    windows.count());
}

// Returns the weights, with at least two spatial axes.
Value LayerWeights(Inputs in) {
  Require(in[1].rank() == in[0].rank(), "the weights must have the rank of the input");
  CommonType(in.first(2), Accepts::kFloats);
  return in[1].rank() == 3 ? Unsqueeze(in[1], {3}) : in[1];
}

Value LayerInput(Inputs in, const Attrs& attrs) {
  const Value x = FromUserOrder(in[0], attrs);
  return x.rank() == kVolumeRank ? x : ToPlane(x);
}

Value Finish(Value y, Inputs in, const Attrs& attrs) {
  y = FromPlane(y, in[0].rank());
  if (in.size() == 2) return ToUserOrder(y, attrs);
  Require(Compatible(in[2].shape(), {y.shape().back()}),
          "the bias must have one element for each channel of the output");
  return ToUserOrder(y + in[2], attrs);
}

Value Convolve(Inputs in, const Attrs& attrs) {
  const Value x = LayerInput(in, attrs);
  const auto convolve = x.rank() == kVolumeRank ? ConvolveVolumes : ConvolveImages;
  return Finish(convolve(x, LayerWeights(in), attrs), in, attrs);
}

// `size` has the size of each spatial axis of the result.
Value ConvolveBack(Value y, Value w, const Sizes& size, const Attrs& attrs) {
  if (y.rank() != kVolumeRank)
    return Call("convolve_input", {y, w, Vector(y.builder(), size)}, PrimitiveAttrs(attrs));
  Require(size.size() == 3, "it takes a size for each axis but the batch and the channels");
  const DepthWindows windows(w, size[0], attrs);
  Require(!windows.count().is_known() || Compatible(windows.count().number(), y.shape()[1]),
          "the output cannot have that depth");
  const Value slices = ToSlices(y);
  return windows.Fold(
      ConvolveBack(slices, windows.Weights(), {size[1], size[2]}, SliceAttrs(attrs)), SizeOf(y, 0));
}

// A strided convolution maps several input sizes to the same output size. By default its transpose
// restores the smallest of them, plus `output_padding`. `attrs` has two axes, and `i` chooses the
// one that describes the spatial axis `axis`.
Size RestoredSize(Value y, Value w, int axis, const Attrs& attrs, int i) {
  const WindowAxis window = PlaceWindow(Shape(4, kUnknownSize), {1, 1}, attrs)[i];
  const Ints& extra = attrs.Get<Ints>("output_padding");
  Require(extra.size() == 2, "it takes an output_padding for each axis");
  Require(extra[i] >= 0 && extra[i] < window.stride, "output_padding must be below the stride");
  const Size span = SizeOf(w, axis + 2).Minus(1).Times(window.dilation).Plus(1);
  const Size last = SizeOf(y, axis + 1).Minus(1).Times(window.stride);
  return last.Plus(span).Plus(extra[i] - window.before - window.after);
}

Value ConvolveTransposed(Inputs in, const Attrs& attrs) {
  const Value y = LayerInput(in, attrs);
  const Value w = LayerWeights(in);
  Sizes size = SizesOf(Shape(attrs.Get<Ints>("output_size")));
  if (size.empty()) {
    const bool is_volume = y.rank() == kVolumeRank;
    if (is_volume) size.push_back(RestoredSize(y, w, 0, DepthAttrs(attrs), 0));
    for (int i = 0; i < 2; ++i)
      size.push_back(RestoredSize(y, w, i + is_volume, is_volume ? SliceAttrs(attrs) : attrs, i));
  }
  return Finish(ConvolveBack(y, w, size, attrs), in, attrs);
}

// (x, w, perhaps a bias, sizes): the last input has the size of each spatial axis of the result.
Value ConvolveTransposedTo(Inputs in, const Attrs& attrs) {
  const Inputs operands = in.first(in.size() - 1);
  const Value y = LayerInput(in, attrs);
  Require(Compatible(in.back().shape(), {in[0].rank() - 2}),
          "it takes a size for each axis but the batch and the channels");
  Sizes size(y.rank() - 2, 1);
  for (int i = 0; i < in[0].rank() - 2; ++i) size[i] = Size(Slice(in.back(), 0, i, i + 1));
  return Finish(ConvolveBack(y, LayerWeights(operands), size, attrs), operands, attrs);
}

Define Layer(const char* name, Value (*lowering)(Inputs, const Attrs&)) {
  return WithWindow(Composite(name, lowering))
      .Arity(2, 3)
      .Attr("groups", 1)
      .Attr("channels_last", false)
      .Traits(kCostly);
}

const Registered kConv = Layer("conv", Convolve).Traits(kBounded);
const Registered kConvTranspose = Layer("conv_transpose", ConvolveTransposed)
                                      .Attr("output_padding", Ints{0, 0})
                                      .Attr("output_size", Ints{})
                                      .Traits(kBounded);
const Registered kConvTransposeTo =
    Layer("conv_transpose_to", ConvolveTransposedTo).Arity(3, 4).Traits(kBounded);

}  // namespace
}  // namespace oarlock
