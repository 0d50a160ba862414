#include "operators/quantized/integer_products.h"

#include <algorithm>
#include <cstring>
#include <vector>

#include "framework/program/handles.h"
#include "framework/program/inference.h"
#include "operators/cpu/quantized/byte_kernel.h"
#include "operators/math/matmul.h"
#include "operators/ops.h"

namespace oarlock {
namespace {

constexpr int64_t kSignedToUnsigned = 128;

// The weights are those of a convolution, or a matrix of [depth, columns].
Shape AsFilters(const Shape& w) { return w.rank() == 2 ? Shape{w[1], w[0], 1, 1} : w; }

bool IsDepthwise(const Shape& w, const Attrs& attrs) {
  const int64_t groups = attrs.Int("groups");
  return groups > 1 && w[0] == groups && w[1] == 1;
}

// Groups with few filters would leave most of a panel empty. So this many of them are packed as
// one, in which a filter has weights of zero for the channels of the others.
int64_t MergedGroups(const Shape& w, const Attrs& attrs) {
  const int64_t groups = attrs.Int("groups");
  if (IsDepthwise(w, attrs) || w[0] == 0) return 1;
  int64_t merged = std::max<int64_t>(BytePanel::kColumns / (w[0] / groups), 1);
  while (groups % merged != 0) --merged;
  return merged;
}

int64_t WordsOf(const Shape& w, const Attrs& attrs) {
  return CeilDiv(w.Count(1, 4) * MergedGroups(w, attrs), IsDepthwise(w, attrs) ? 1 : 4);
}

// (w, w_zero)
ValueInfo BytePanelsType(Inputs in, const Attrs& attrs) {
  const Shape w = AsFilters(in[0].shape());
  const int64_t groups = IsDepthwise(w, attrs) ? 1 : attrs.Int("groups") / MergedGroups(w, attrs);
  return {{DType::kInt32,
           {groups, CeilDiv(w[0] / groups, BytePanel::kColumns), BytePanel::Rows(WordsOf(w, attrs)),
            BytePanel::kColumns}}};
}

// `filter` has whole words, and `depth` weights in them.
void PackFilter(std::span<int8_t> filter, int64_t depth, int zero, bool depthwise,
                int32_t* column) {
  constexpr int64_t kColumns = BytePanel::kColumns;
  int32_t sum = 0;
  int8_t least = 0;
  int8_t most = 0;
  for (const int8_t weight : filter.first(depth)) {
    sum += weight - zero;
    least = std::min(least, weight);
    most = std::max(most, weight);
  }
  const int shift = std::clamp(zero, most - INT8_MAX, least - INT8_MIN);
  column[BytePanel::kSums * kColumns] = sum;
  column[BytePanel::kZeros * kColumns] = zero - shift;
  int32_t* const words = column + BytePanel::kWeights * kColumns;
  if (depthwise) {
    for (int64_t k = 0; k < depth; ++k) words[k * kColumns] = filter[k] - zero;
    return;
  }
  for (int8_t& weight : filter.first(shift == 0 ? 0 : depth))
    weight = static_cast<int8_t>(weight - shift);
  for (int64_t k = 0; k < depth; k += 4) std::memcpy(words + k / 4 * kColumns, &filter[k], 4);
}

void PackBytes(std::span<const DenseArray> in, const DenseArray& out, const Attrs& attrs) {
  constexpr int64_t kColumns = BytePanel::kColumns;
  const Shape w = AsFilters(*in[0].shape);
  const bool depthwise = IsDepthwise(w, attrs);
  const int64_t filters = w[0] / (*out.shape)[0];
  const int64_t channels = w[1];
  const int64_t taps = w.Count(2, 4);
  const int64_t panel_size = out.shape->Count(2, 4);
  const bool is_matrix = in[0].shape->rank() == 2;
  const int64_t channel_stride = is_matrix ? w[0] : taps;
  const int flip = in[0].dtype == DType::kUInt8 ? kSignedToUnsigned : 0;
  const auto as_signed = [flip](uint8_t byte) { return static_cast<int8_t>(byte ^ flip); };
  std::fill_n(out.data<int32_t>(), out.size, 0);
  const int64_t merged = MergedGroups(w, attrs);
  const int64_t depth = merged * channels * taps;
  std::vector<int8_t> filter(RoundUp(depth, 4));
  for (int64_t i = 0; i < w[0]; ++i) {
    const uint8_t* const from = in[0].data<uint8_t>() + (is_matrix ? i : i * channels * taps);
    const int8_t zero = as_signed(in[1].data<uint8_t>()[i % in[1].size]);
    std::fill_n(filter.begin(), depth, zero);
    for (int64_t tap = 0; tap < taps; ++tap) {
      int8_t* const to =
          filter.data() + (tap * merged + i % filters / (filters / merged)) * channels;
      for (int64_t channel = 0; channel < channels; ++channel)
        to[channel] = as_signed(from[channel * channel_stride + tap]);
    }
    const int64_t panel = i / filters * (*out.shape)[1] + i % filters / kColumns;
    PackFilter(filter, depth, zero, depthwise,
               out.data<int32_t>() + panel * panel_size + i % filters % kColumns);
  }
  for (int64_t start = 0; !depthwise && start < out.size; start += panel_size)
    BytePanel::Schedule(out.data<int32_t>() + start, WordsOf(w, attrs));
}

// How many rows of weights, up to `most`, have sums that fit in 16 bits. Each half of a word has a
// sum of its own.
int LongestRun(const int32_t* rows, int most) {
  constexpr int kHalves = 2 * BytePanel::kColumns;
  constexpr int16_t kMostWeight = INT16_MAX / UINT8_MAX;
  std::array<int16_t, kHalves> above = {};
  std::array<int16_t, kHalves> below = {};
  for (int length = 0; length < most; ++length) {
    std::array<int16_t, kHalves> halves;
    std::memcpy(halves.data(), rows + length * BytePanel::kColumns, sizeof(halves));
    int16_t largest = 0;
    for (int i = 0; i < kHalves; ++i) {
      const auto high = static_cast<int16_t>(halves[i] >> 8);
      const auto low = static_cast<int16_t>(static_cast<int16_t>(halves[i] << 8) >> 8);
      const auto positive =
          static_cast<int16_t>(std::max<int16_t>(low, 0) + std::max<int16_t>(high, 0));
      above[i] = static_cast<int16_t>(above[i] + positive);
      below[i] = static_cast<int16_t>(below[i] + positive - low - high);
      largest = std::max(largest, std::max(above[i], below[i]));
    }
    if (largest > kMostWeight) return length;
  }
  return most;
}

const OpDef kPackBytes = Primitive("pack_bytes", BytePanelsType)
                             .Arity(2)
                             .Attr("groups", 1)
                             .Traits(kTakesStorageTypes)
                             .Reference(PackBytes)
                             .def();

ValueInfo ByteConvolutionType(Inputs in, const Attrs& attrs) {
  const Ints& w = attrs.Get<Ints>("weights");
  if (w.size() == 2) {
    Shape shape = in[0].shape();
    shape.back() = w[1];
    return {{DType::kInt32, shape}};
  }
  const Window window = PlaceWindow(in[0].shape(), {w[2], w[3]}, attrs);
  return {{DType::kInt32, {in[0].shape()[0], window[0].output, window[1].output, w[0]}}};
}

void ConvolveBytesReference(std::span<const DenseArray> in, const DenseArray& out,
                            const Attrs& attrs) {
  const ByteConvolution c(*in[0].shape, *in[1].shape, attrs);
  const auto number = [](const DenseArray& x, int64_t i) -> int32_t {
    return x.dtype == DType::kInt8 ? x.data<int8_t>()[i] + kSignedToUnsigned : x.data<uint8_t>()[i];
  };
  const auto weight = [&](int64_t group, int64_t filter, int64_t index) {
    constexpr int64_t kColumns = BytePanel::kColumns;
    const int64_t panel = group * c.panels + filter / kColumns;
    const int32_t* column =
        in[1].data<int32_t>() + panel * in[1].shape->Count(2, 4) + filter % kColumns;
    const int32_t word =
        column[(BytePanel::kWeights + (c.depthwise ? index : index / 4)) * kColumns];
    return c.depthwise
               ? word
               : static_cast<int8_t>(word >> index % 4 * 8) - column[BytePanel::kZeros * kColumns];
  };
  const int64_t read = c.depthwise ? 1 : c.channels;
  std::fill_n(out.data<int32_t>(), out.size, 0);
  ForEachTap(c.window, c.images, [&](int64_t from, int64_t to, int64_t tap) {
    for (int64_t i = 0; i < c.groups * c.filters; ++i) {
      const int64_t first = from * c.groups * c.channels + (c.depthwise ? i : i / c.filters * read);
      for (int64_t channel = 0; channel < read; ++channel) {
        out.data<int32_t>()[to * c.groups * c.filters + i] +=
            (number(in[0], first + channel) - number(in[2], 0)) *
            weight(i / c.filters, i % c.filters, tap * read + channel);
      }
    }
  });
}

// "weights" is the shape of the weights before they were packed. With a matrix, x may have any
// rank.
const OpDef kConvolveBytes =
    WithWindow(Primitive("convolve_bytes", ByteConvolutionType))
        .Arity(3)
        .Attr("groups", 1)
        .Attr("weights", Ints{})
        .Attr("centered", false)
        .Traits(kCostly | kDenseInputs | kTakesStorageTypes)
        .Reference(ConvolveBytesReference)
        .Kernel(Device::kCpu,
                [](const PrimitiveCall& call) { return cpu::MakeByteKernel(call, {}); })
        .def();

void CheckBytes(Inputs in) {
  for (const int i : {0, 1}) {
    RequireType(in[i].dtype() == DType::kInt8 || in[i].dtype() == DType::kUInt8,
                "it takes int8 or uint8, not ", in[i].dtype());
    RequireType(in[i + 2].dtype() == in[i].dtype(),
                "a zero point must have the type of its tensor");
  }
}

bool IsCentered(Value zero) {
  const Tensor& known = zero.info().known;
  const auto middle = std::byte(zero.dtype() == DType::kUInt8 ? kSignedToUnsigned : 0);
  return known && std::ranges::count(known.bytes(), middle) == known.size();
}

Value ConvolveBytes(Value x, Value w, Value x_zero, Value w_zero, Attrs attrs) {
  Builder& builder = x.builder();
  const Values weights = {w, w_zero};
  const Value panels = builder.Emit(kPackBytes, weights, {{"groups", attrs.Int("groups")}}).front();
  attrs.Set("weights", Ints(w.shape())).Set("centered", IsCentered(w_zero));
  return builder.Emit(kConvolveBytes, Values{x, panels, x_zero}, attrs).front();
}

// The type of a float op on tensors of the same shapes, which also checks those shapes.
ValueInfo LikeFloats(const OpDef& def, Inputs in, const Attrs& attrs) {
  ValueInfo a = {{DType::kFloat32, in[0].shape()}};
  ValueInfo b = {{DType::kFloat32, in[1].shape()}};
  const Values floats = {Value(&in[0].builder(), &a), Value(&in[0].builder(), &b)};
  return {{DType::kInt32, InferOutputs(def, floats, def.Check(2, attrs)).front().shape}};
}

ValueInfo IntegerConvType(Inputs in, const Attrs& attrs) {
  CheckBytes(in);
  ValueInfo y = LikeFloats(FindOp("convolve"), in, attrs);
  Require(in[2].rank() == 0, "the input's zero point must be 0-d");
  Require(in[3].rank() == 0 || Compatible(in[3].shape(), {y.shape[3]}),
          "the weights need one zero point, or one for each filter");
  return y;
}

Value IntegerConv(Inputs in, const Attrs& attrs) {
  return ConvolveBytes(in[0], in[1], in[2], in[3], attrs);
}

const Registered kIntegerConv = WithWindow(Composite("integer_conv", IntegerConv))
                                    .Arity(4)
                                    .Attr("groups", 1)
                                    .Infer(IntegerConvType)
                                    .Traits(kCostly | kTakesStorageTypes)
                                    .NoGradient();

bool FitsAlong(const Shape& zero, const Shape& tensor, int reduced) {
  for (int axis = -1; axis >= -zero.rank(); --axis) {
    const int64_t size = zero[zero.rank() + axis];
    if (-axis > tensor.rank() ||
        !(Compatible(size, 1) ||
          (axis != reduced && Compatible(size, tensor[tensor.rank() + axis]))))
      return false;
  }
  return true;
}

ValueInfo IntegerMatMulType(Inputs in, const Attrs&) {
  CheckBytes(in);
  Require(FitsAlong(in[2].shape(), in[0].shape(), -1),
          "the left operand needs one zero point, or one for each row");
  Require(FitsAlong(in[3].shape(), in[1].shape(), in[1].rank() == 1 ? -1 : -2),
          "the right operand needs one zero point, or one for each column");
  return LikeFloats(*ops::kMatMul, in, {});
}

// A batch of products is a convolution with a group for each.
Value MultiplyBytes(Value a, Value b, Value a_zero, Value b_zero) {
  if (b.rank() == 1) return Squeeze(MultiplyBytes(a, Unsqueeze(b, {1}), a_zero, b_zero), {-1});
  if (a.rank() == 1) return Squeeze(MultiplyBytes(Unsqueeze(a, {0}), b, a_zero, b_zero), {-2});
  if (a_zero.shape().Count() != 1) {
    const Value none = Term(0).Like(a);
    const Value sums = MultiplyBytes(Full(a, {1, SizeOf(a, a.rank() - 1)}, 1), b, none, b_zero);
    return MultiplyBytes(a, b, none, b_zero) - Cast(a_zero, DType::kInt32) * sums;
  }
  a_zero = a_zero.rank() == 0 ? a_zero : Reshape(a_zero, {});
  if (b.rank() == 2) return ConvolveBytes(a, b, a_zero, b_zero, {{"groups", 1}});

  a = WithBatchOf(a, b);
  b = WithBatchOf(b, a);
  const int batch_rank = b.rank() - 2;
  const int64_t groups = b.shape().Count(0, batch_rank);
  const int64_t rows = a.shape()[batch_rank];
  const int64_t depth = a.shape().back();
  const int64_t columns = b.shape().back();
  Sizes shape = SizesOf(b);
  shape[batch_rank] = 1;
  b_zero = BroadcastTo(b_zero, shape);
  shape[batch_rank] = rows;
  if (groups * rows * depth * columns == 0) return Cast(Full(a, shape, 0), DType::kInt32);
  const Value x = Reshape(Transpose(Reshape(a, {groups, rows, depth}), {1, 0, 2}),
                          {rows, 1, 1, groups * depth});
  const Value y = ConvolveBytes(x, Reshape(Flip(b), {groups * columns, depth, 1, 1}), a_zero,
                                b_zero, {{"groups", groups}});
  return Reshape(Transpose(Reshape(y, {rows, groups, columns}), {1, 0, 2}), shape);
}

Value IntegerMatMul(Inputs in, const Attrs&) { return MultiplyBytes(in[0], in[1], in[2], in[3]); }

const Registered kIntegerMatMul = Composite("integer_matmul", IntegerMatMul)
                                      .Arity(4)
                                      .Infer(IntegerMatMulType)
                                      .Traits(kCostly | kTakesStorageTypes)
                                      .NoGradient();

}  // namespace

ByteConvolution::ByteConvolution(const Shape& x, const Shape& panels, const Attrs& attrs)
    : groups(panels[0]),
      channels(x.back() / groups),
      panels(panels[1]),
      centered(attrs.Bool("centered")) {
  const Shape given = attrs.Get<Ints>("weights");
  const Shape w = AsFilters(given);
  const Shape image = given.rank() == 2 ? Shape{1, 1, x.Count(0, x.rank() - 1), channels} : x;
  images = image[0];
  window = AsRow(PlaceWindow(image, w.Sub(2, 4), attrs));
  depthwise = IsDepthwise(w, attrs);
  filters = w[0] / groups;
  words = WordsOf(w, attrs);
}

void BytePanel::Schedule(int32_t* panel, int64_t words) {
  std::array<std::vector<int32_t>, kRunLengths.size()> runs;
  for (int64_t row = 0; row < words;) {
    const int longest =
        LongestRun(panel + (kWeights + row) * kColumns,
                   static_cast<int>(std::min<int64_t>(kRunLengths[0], words - row)));
    const auto* const length = std::ranges::lower_bound(kRunLengths, longest, std::greater());
    runs[length - kRunLengths.begin()].push_back(static_cast<int32_t>(row));
    row += std::max(*length, 1);
  }
  int32_t* next = panel + (kWeights + words) * kColumns;
  for (const auto& starts : runs) *next++ = static_cast<int32_t>(starts.size());
  for (const auto& starts : runs) next = std::ranges::copy(starts, next).out;
}

bool IsByteConvolution(const OpDef* def) { return def == &kConvolveBytes; }

bool IsIntegerProduct(const OpDef* def) {
  return def->name == "integer_matmul" || def->name == "integer_conv";
}

}  // namespace oarlock
