#include "operators/cpu/image/sweep.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "operators/cpu/operands.h"

namespace oarlock::cpu {
namespace {

// A band and its targets should stay in L2.
constexpr int64_t kBandBytes = kL2Bytes * 3 / 8;
// The limits on the positions in a band. Fewer would not amortise loading the weights, and more
// would balance poorly across threads.
constexpr int64_t kFewestPositions = 96;
constexpr int64_t kMostPositions = 1024;
constexpr int64_t kLineBytes = 64;

int64_t Lowest(const Ints& taps) {
  return taps.empty() ? 0 : *std::min_element(taps.begin(), taps.end());
}

// Drops the outer taps that read only padding, as most do on a tiny image. One tap always stays.
SweepAxis WithoutIdleTaps(SweepAxis axis) {
  const auto reaches = [&](int64_t tap) {
    return tap < axis.source_size && tap + (axis.positions - 1) * axis.step >= 0;
  };
  int64_t first = 0;
  int64_t end = std::ssize(axis.taps);
  while (end - first > 1 && !reaches(axis.taps[first])) ++first;
  while (end - first > 1 && !reaches(axis.taps[end - 1])) --end;
  for (Ints* list : {&axis.taps, &axis.kernel_indices})
    *list = Ints(list->begin() + first, list->begin() + end);
  return axis;
}

}  // namespace

Ints Grid(int64_t count, int64_t stride, const Ints& inner) {
  Ints offsets;
  offsets.reserve(count * inner.size());
  for (int64_t i = 0; i < count; ++i) {
    for (const int64_t offset : inner) offsets.push_back(i * stride + offset);
  }
  return offsets;
}

int64_t Extent(const SweepAxis& axis, int64_t positions) {
  if (axis.taps.empty()) return 0;
  return (positions - 1) * axis.step + std::abs(axis.taps.back() - axis.taps.front()) + 1;
}

SweepAxis ForwardAxis(const WindowAxis& axis) {
  SweepAxis sweep = {axis.output, axis.input, axis.stride, axis.output};
  for (int64_t tap = 0; tap < axis.kernel; ++tap) {
    sweep.taps.push_back(axis.Source(0, tap));
    sweep.kernel_indices.push_back(tap);
  }
  return WithoutIdleTaps(std::move(sweep));
}

std::vector<SweepAxis> SweepAxes(const WindowAxis& axis, bool backward) {
  if (!backward) return {ForwardAxis(axis)};
  std::vector<SweepAxis> sweeps;
  for (int64_t first = 0; first < std::min(axis.stride, axis.input); ++first) {
    const int64_t positions = CeilDiv(axis.input - first, axis.stride);
    SweepAxis sweep = {positions, axis.output, 1, axis.input, first, axis.stride};
    for (int64_t tap = 0; tap < axis.kernel; ++tap) {
      const int64_t distance = first - axis.Source(0, tap);
      if (distance % axis.stride != 0) continue;
      sweep.taps.push_back(distance / axis.stride);
      sweep.kernel_indices.push_back(tap);
    }
    sweeps.push_back(WithoutIdleTaps(std::move(sweep)));
  }
  return sweeps;
}

Ints KernelPlaces(const SweepAxis& down, const SweepAxis& across, int64_t kernel_columns) {
  Ints places;
  for (const int64_t y : down.kernel_indices) {
    for (const int64_t x : across.kernel_indices) places.push_back(y * kernel_columns + x);
  }
  return places;
}

bool CanSweep(const Window& window, bool backward, int64_t channels) {
  const auto& [down, across] = window;
  const int64_t sweeps =
      backward ? std::min(down.stride, down.input) * std::min(across.stride, across.input) : 1;
  const int64_t row = backward ? CeilDiv(across.input, across.stride) : across.output;
  return kMostPositions + row + down.kernel + across.kernel <= kMostOffsets / sweeps &&
         channels <= kMostOffsets / (down.kernel * across.kernel);
}

Sweep::Sweep(SweepAxis down, SweepAxis across, int64_t images, SweepChannels channels,
             int64_t item_size)
    : down_(std::move(down)),
      across_(std::move(across)),
      images_(images),
      channels_(channels),
      item_size_(item_size),
      top_(Lowest(down_.taps)),
      left_(Lowest(across_.taps)),
      width_(Extent(across_, across_.positions)),
      // A pitch of an odd number of cache lines spreads the same channel of successive pixels over
      // all L1 sets.
      pitch_(channels.staged +
             (channels.staged * item_size % (2 * kLineBytes) == 0 ? kLineBytes / item_size : 0)) {
  const int64_t bytes = (pitch_ * down_.step * across_.step + channels.target) * item_size;
  const int64_t rows =
      CeilDiv(std::clamp(kBandBytes / bytes, kFewestPositions, kMostPositions), across_.positions);
  band_images_ = std::clamp<int64_t>(rows / down_.positions, 1, images);
  band_rows_ = CeilDiv(down_.positions, CeilDiv(down_.positions, rows));
  bands_per_image_ = CeilDiv(down_.positions, band_rows_);
  height_ = Extent(down_, band_rows_);
  Shape{band_images_, height_, width_, pitch_}.Count();  // Rejects a padding that is too large.

  for (int64_t image = 0; image < band_images_; ++image) {
    for (int64_t y = 0; y < band_rows_; ++y) {
      const int64_t line = image * height_ + y * down_.step;
      const int64_t target_line = image * down_.target_size + y * down_.target_step;
      for (int64_t x = 0; x < across_.positions; ++x) {
        positions_.push_back((line * width_ + x * across_.step) * pitch_);
        targets_.push_back((target_line * across_.target_size + x * across_.target_step) *
                           channels.target);
      }
    }
  }
  for (const int64_t y : down_.taps) {
    for (const int64_t x : across_.taps)
      taps_.push_back(((y - top_) * width_ + x - left_) * pitch_);
  }
}

Sweep::Band Sweep::BandAt(int64_t index) const {
  const int64_t image = index / bands_per_image_ * band_images_;
  const int64_t images = std::min(band_images_, images_ - image);
  const int64_t row = index % bands_per_image_ * band_rows_;
  const int64_t rows = std::min(band_rows_, down_.positions - row);
  const int64_t line = image * down_.target_size + down_.target_first + row * down_.target_step;
  return {image,
          images,
          row,
          rows,
          images * rows * across_.positions,
          (line * across_.target_size + across_.target_first) * channels_.target};
}

void Sweep::CopyBand(const Band& band, const std::byte* source, std::byte* staged) const {
  const int64_t line_bytes = width_ * pitch_ * item_size_;
  const int64_t source_line_bytes = across_.source_size * channels_.source * item_size_;
  const int64_t top = band.row * down_.step + top_;
  const int64_t lines = Extent(down_, band.rows);
  for (int64_t image = 0; line_bytes > 0 && image < band.images; ++image) {
    const std::byte* const from =
        source + (band.image + image) * down_.source_size * source_line_bytes;
    std::byte* const to = staged + image * height_ * line_bytes;
    if (width_ == 1 && across_.source_size == 1 && left_ == 0) {
      CopyPixels(from, down_.source_size, top, lines, to);
      continue;
    }
    for (int64_t line = 0; line < lines; ++line) {
      if (line % down_.step >= Extent(down_, 1)) continue;  // The stride skips this line.
      if (top + line < 0 || top + line >= down_.source_size) {
        std::memset(to + line * line_bytes, 0, line_bytes);
      } else {
        CopyPixels(from + (top + line) * source_line_bytes, across_.source_size, left_, width_,
                   to + line * line_bytes);
      }
    }
  }
}

void Sweep::CopyPixels(const std::byte* source, int64_t size, int64_t first, int64_t count,
                       std::byte* staged) const {
  const int64_t pixel = pitch_ * item_size_;
  const int64_t begin = std::clamp<int64_t>(-first, 0, count);
  const int64_t end = std::clamp(size - first, begin, count);
  std::memset(staged, 0, begin * pixel);
  std::memset(staged + end * pixel, 0, (count - end) * pixel);
  const bool adjacent = pitch_ == channels_.source && pitch_ == channels_.staged;
  const int64_t run = adjacent ? end - begin : 1;
  for (int64_t x = begin; x < end; x += run) {
    std::memcpy(staged + x * pixel, source + (x + first) * channels_.source * item_size_,
                run * channels_.staged * item_size_);
  }
}

}  // namespace oarlock::cpu
