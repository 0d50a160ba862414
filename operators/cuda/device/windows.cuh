// Max pooling, and convolution for the cases that cuDNN does not support. The functions follow the
// conventions of arrays.cuh, and each thread computes one element of the result.
#pragma once

#include "arrays.cuh"

// As WindowAxis in operators/image/window.h.
struct Axis {
  i64 input, output, kernel, stride, dilation, before;

  explicit Axis(Words& w)
      : input(w.Number()),
        output(w.Number()),
        kernel(w.Number()),
        stride(w.Number()),
        dilation(w.Number()),
        before(w.Number()) {}

  // Source maps an output position and a tap to an input position, and Position is its inverse.
  // Both return -1 if there is no such position.
  i64 Source(i64 position, i64 tap) const {
    const i64 source = position * stride + tap * dilation - before;
    return source >= 0 && source < input ? source : -1;
  }
  i64 Position(i64 source, i64 tap) const {
    const i64 start = source + before - tap * dilation;
    return start >= 0 && start % stride == 0 && start / stride < output ? start / stride : -1;
  }
};

// Like Axis, in two dimensions. Pixel numbers count over all images of the batch, and -1 means that
// there is no such pixel.
struct Window {
  Axis down, across;

  explicit Window(Words& w) : down(w), across(w) {}

  i64 taps() const { return down.kernel * across.kernel; }
  i64 Source(i64 pixel, i64 tap) const {
    const i64 row = pixel / across.output;
    const i64 y = down.Source(row % down.output, tap / across.kernel);
    const i64 x = across.Source(pixel % across.output, tap % across.kernel);
    return y < 0 || x < 0 ? -1 : (row / down.output * down.input + y) * across.input + x;
  }
  i64 Position(i64 pixel, i64 tap) const {
    const i64 row = pixel / across.input;
    const i64 y = down.Position(row % down.input, tap / across.kernel);
    const i64 x = across.Position(pixel % across.input, tap % across.kernel);
    return y < 0 || x < 0 ? -1 : (row / down.input * down.output + y) * across.output + x;
  }
};

// kUnknown is 0 for the output, 1 for the input and 2 for the weights; see image/convolution.h.
template <class T, int kUnknown>
void Convolve(i64 i, Words w) {
  T* const out = w.Array<T>();
  const T* const first = w.Array<T>();
  const T* const second = w.Array<T>();
  const Window window(w);
  const i64 images = w.Number();
  const i64 groups = w.Number();
  const i64 channels = w.Number();
  const i64 filters = w.Number();
  const i64 taps = window.taps();
  T sum = 0;
  if constexpr (kUnknown == 0) {
    const i64 filter = i % (groups * filters);
    for (i64 tap = 0; tap < taps; ++tap) {
      const i64 pixel = window.Source(i / (groups * filters), tap);
      for (i64 c = 0; pixel >= 0 && c < channels; ++c) {
        sum += first[(pixel * groups + filter / filters) * channels + c] *
               second[(filter * channels + c) * taps + tap];
      }
    }
  } else if constexpr (kUnknown == 1) {
    const i64 start = i / channels % groups * filters;
    for (i64 tap = 0; tap < taps; ++tap) {
      const i64 pixel = window.Position(i / (groups * channels), tap);
      for (i64 f = start; pixel >= 0 && f < start + filters; ++f)
        sum += first[pixel * groups * filters + f] *
               second[(f * channels + i % channels) * taps + tap];
    }
  } else {
    const i64 filter = i / taps / channels;
    for (i64 to = 0; to < images * window.down.output * window.across.output; ++to) {
      const i64 pixel = window.Source(to, i % taps);
      if (pixel < 0) continue;
      sum += first[(pixel * groups + filter / filters) * channels + i / taps % channels] *
             second[to * groups * filters + filter];
    }
  }
  out[i] = sum;
}

// Returns the index in x of the first maximum in the window at (row, column) of the output, or -1
// if the window holds only padding. `first` is the index of the image's first pixel in that
// channel.
template <class X>
i64 FirstMaximum(const X* x, const Window& window, i64 channels, i64 first, i64 row, i64 column) {
  i64 best = -1;
  for (i64 r = 0; r < window.down.kernel; ++r) {
    const i64 down = window.down.Source(row, r);
    for (i64 s = 0; down >= 0 && s < window.across.kernel; ++s) {
      const i64 across = window.across.Source(column, s);
      const i64 place = first + (down * window.across.input + across) * channels;
      if (across >= 0 && (best < 0 || Precedes(x[best], x[place]))) best = place;
    }
  }
  return best;
}

template <class T, class X, bool kSpread>
void Maxima(i64 i, Words w) {
  T* const out = w.Array<T>();
  const X* const x = w.Array<X>();
  const T* const values = w.Array<T>();
  const Window window(w);
  const i64 channels = w.Number();
  const i64 height = kSpread ? window.down.input : window.down.output;
  const i64 width = kSpread ? window.across.input : window.across.output;
  const i64 channel = i % channels;
  const i64 column = i / channels % width;
  const i64 row = i / channels / width % height;
  const i64 image = i / channels / width / height;
  const i64 first = image * window.down.input * window.across.input * channels + channel;
  if constexpr (kSpread) {
    T sum = 0;
    for (i64 r = window.down.kernel - 1; r >= 0; --r) {
      const i64 down = window.down.Position(row, r);
      for (i64 s = window.across.kernel - 1; down >= 0 && s >= 0; --s) {
        const i64 across = window.across.Position(column, s);
        if (across < 0 || FirstMaximum(x, window, channels, first, down, across) != i) continue;
        const i64 pixel = (image * window.down.output + down) * window.across.output + across;
        sum += values[pixel * channels + channel];
      }
    }
    out[i] = sum;
  } else {
    const i64 best = FirstMaximum(x, window, channels, first, row, column);
    out[i] = best >= 0 ? values[best] : 0;
  }
}
