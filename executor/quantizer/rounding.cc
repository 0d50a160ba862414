#include "executor/quantizer/rounding.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <limits>
#include <span>
#include <vector>

namespace oarlock::quantizer {
namespace {

constexpr float kLargestByte = 127;
constexpr float kLargestNibble = 15;
// With 16 codes, it often pays to clip a block's extremes for finer steps. These parts of its range
// are tried.
constexpr std::array kRangeShares = {1.0F, 0.95F, 0.9F, 0.85F};

// The position of a channel's i-th element in a matrix of this shape.
int64_t Position(const Shape& shape, int channel_axis, int64_t channel, int64_t i) {
  return channel_axis == 0 ? channel * shape[1] + i : i * shape[1] + channel;
}

std::vector<float> ReadChannel(const WeightMatrix& weights, int64_t channel) {
  std::vector<float> numbers(weights.depth());
  VisitAnyDType(weights.elements.dtype(), [&]<class T>(T) {
    const std::span<T> all = weights.elements.elements<T>();
    for (int64_t i = 0; i < std::ssize(numbers); ++i) {
      numbers[i] = static_cast<float>(
          all[Position(weights.elements.shape(), weights.channel_axis, channel, i)]);
    }
  });
  return numbers;
}

// Kernels flush subnormal numbers, and nothing may be divided by 0.
float NormalScale(float scale) { return std::max(scale, std::numeric_limits<float>::min()); }

struct NibbleGrid {
  float scale;
  float zero;

  float Code(float x) const {
    return std::clamp(std::rint(x / scale) + zero, 0.0F, kLargestNibble);
  }
};

// The grid with the least squared error.
NibbleGrid FitGrid(std::span<const float> block) {
  const float low = std::min(std::ranges::min(block), 0.0F) / kLargestNibble;
  const float high = std::max(std::ranges::max(block), 0.0F) / kLargestNibble;
  const float widest = NormalScale(high - low);
  NibbleGrid best = {widest, std::rint(-low / widest * kLargestNibble)};
  double least = std::numeric_limits<double>::infinity();
  for (const float share : kRangeShares) {
    const NibbleGrid grid = {NormalScale(widest * share), best.zero};
    double error = 0;
    for (const float x : block) {
      const double difference = x - (grid.Code(x) - grid.zero) * grid.scale;
      error += difference * difference;
    }
    if (error < least) best = grid;
    least = std::min(least, error);
  }
  return best;
}

}  // namespace

CodeMatrix RoundToBytes(const WeightMatrix& weights) {
  const Shape& shape = weights.elements.shape();
  CodeMatrix matrix = {.codes = Tensor({DType::kInt8, shape}),
                       .scale = Tensor({DType::kFloat32, {weights.channels()}}),
                       .zero = Tensor::Scalar(DType::kInt8, int64_t{0}),
                       .row_axis = weights.channel_axis};
  const std::span<int8_t> codes = matrix.codes.elements<int8_t>();
  for (int64_t channel = 0; channel < weights.channels(); ++channel) {
    const std::vector<float> numbers = ReadChannel(weights, channel);
    const auto [low, high] = std::ranges::minmax(numbers);
    const float scale = NormalScale(std::max(-low, high) / kLargestByte);
    matrix.scale.elements<float>()[channel] = scale;
    for (int64_t i = 0; i < std::ssize(numbers); ++i) {
      codes[Position(shape, weights.channel_axis, channel, i)] =
          static_cast<int8_t>(std::rint(numbers[i] / scale));
    }
  }
  return matrix;
}

CodeMatrix RoundToNibbles(const WeightMatrix& weights) {
  const int axis = weights.channel_axis;
  const Shape& shape = weights.elements.shape();
  Shape blocks = shape;
  blocks[1 - axis] = CeilDiv(weights.depth(), kNibbleBlock);
  CodeMatrix matrix = {.codes = Tensor({DType::kUInt8, shape}),
                       .scale = Tensor({DType::kFloat32, blocks}),
                       .zero = Tensor({DType::kUInt8, blocks}),
                       .row_axis = axis,
                       .block = kNibbleBlock,
                       .bits = 4};
  const std::span<uint8_t> codes = matrix.codes.elements<uint8_t>();
  for (int64_t channel = 0; channel < weights.channels(); ++channel) {
    const std::vector<float> numbers = ReadChannel(weights, channel);
    for (int64_t first = 0; first < weights.depth(); first += kNibbleBlock) {
      const int64_t count = std::min(kNibbleBlock, weights.depth() - first);
      const NibbleGrid grid = FitGrid(std::span(numbers).subspan(first, count));
      const int64_t block = Position(blocks, axis, channel, first / kNibbleBlock);
      matrix.scale.elements<float>()[block] = grid.scale;
      matrix.zero.elements<uint8_t>()[block] = static_cast<uint8_t>(grid.zero);
      for (int64_t i = first; i < first + count; ++i)
        codes[Position(shape, axis, channel, i)] = static_cast<uint8_t>(grid.Code(numbers[i]));
    }
  }
  return matrix;
}

Tensor ChannelSums(const CodeMatrix& matrix) {
  const Shape& shape = matrix.codes.shape();
  const std::span<int8_t> codes = matrix.codes.elements<int8_t>();
  Tensor sums = matrix.scale.Clone();
  for (int64_t channel = 0; channel < sums.size(); ++channel) {
    int64_t sum = 0;
    for (int64_t i = 0; i < shape[1 - matrix.row_axis]; ++i)
      sum += codes[Position(shape, matrix.row_axis, channel, i)];
    sums.elements<float>()[channel] *= static_cast<float>(sum);
  }
  return sums;
}

}  // namespace oarlock::quantizer
