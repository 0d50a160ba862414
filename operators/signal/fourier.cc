// The discrete Fourier transform, as matrix products. A short one is a single product. A longer one
// is split by Cooley and Tukey's rule, and one of a large prime length is Bluestein's convolution,
// so that every length takes O(n log n).
//
// Inside this file, signals are [rows, parts, length], where the parts are the real and the
// imaginary one. A real signal has only the first.
#include <algorithm>
#include <bit>
#include <complex>
#include <functional>
#include <numbers>
#include <span>
#include <vector>

#include "framework/registry.h"
#include "operators/checks.h"
#include "operators/lanes/scalar_math.h"
#include "operators/ops.h"
#include "operators/tensor/rearrange.h"

namespace oarlock {
namespace {

using Complex = std::complex<double>;

// A plan holds a table of roots as long as the transform.
constexpr int64_t kLongestTransform = 1 << 24;
// Up to this length, the one product's matrix takes at most 256 KiB in float32.
constexpr int64_t kLongestProduct = 128;

// exp(2 pi i k / n), for k >= 0. The angle is reduced in integers, so quarter turns are exact.
Complex RootOfUnity(int64_t k, int64_t n) {
  k %= n;
  const int64_t quarters = (8 * k + n) / (2 * n);
  const Complex angle(0, static_cast<double>(4 * k - quarters * n) / static_cast<double>(n) *
                             (std::numbers::pi / 2));
  Complex root = 0;
  for (auto term = kInverseFactorials.rbegin(); term != kInverseFactorials.rend(); ++term)
    root = root * angle + *term;
  for (int64_t i = 0; i < quarters; ++i) root = {-root.imag(), root.real()};
  return root;
}

// The constant [2, count] with the parts of `entry(i)`, in the type of `near`.
Value ComplexTable(Value near, int64_t count, const std::function<Complex(int64_t)>& entry) {
  const Tensor table({near.dtype(), {2, count}});
  VisitFloat(near.dtype(), [&]<class T>(T) {
    const std::span<T> parts = table.elements<T>();
    for (int64_t i = 0; i < count; ++i) {
      const Complex number = entry(i);
      parts[i] = static_cast<T>(number.real());
      parts[count + i] = static_cast<T>(number.imag());
    }
  });
  return near.builder().Constant(table);
}

// The matrix [2 * bins, parts * length] that gives the first bins of a transform.
Value FourierMatrix(Value near, int64_t parts, int64_t length, int64_t bins) {
  std::vector<Complex> roots;
  roots.reserve(length);
  for (int64_t k = 0; k < length; ++k) roots.push_back(std::conj(RootOfUnity(k, length)));
  const int64_t columns = parts * length;
  const Value table = ComplexTable(near, bins * columns, [&](int64_t i) {
    const Complex root = roots[i / columns * (i % length) % length];
    return i % columns < length ? root : Complex(-root.imag(), root.real());
  });
  return Reshape(table, {2 * bins, columns});
}

// Multiplies each signal by `factors`, which are [2, length] or [1, 2, length].
Value ComplexProduct(Value x, Value factors) {
  const Values f = Split(factors, 2, -2);
  if (x.shape()[1] == 1) return x * factors;
  const Values parts = Split(x, 2, 1);
  return Concat({parts[0] * f[0] - parts[1] * f[1], parts[0] * f[1] + parts[1] * f[0]}, 1);
}

// The inverse transform is the forward one between two of these, but for its scale.
Value Conjugate(Value x) {
  if (x.shape()[1] == 1) return x;
  return x * ComplexTable(x, 1, [](int64_t) { return Complex(1, -1); });
}

Value WithZerosAfter(Value x, int axis, const Size& size) {
  return Concat({x, Full(x, SizesWith(x, axis, size.Minus(SizeOf(x, axis))), 0)}, axis);
}

Value Spectrum(Value x, int64_t bins);

// Transforms the columns of the signal seen as a matrix [down, across], and then its rows.
Value ByFactors(Value x, int64_t down) {
  const int64_t rows = x.shape()[0];
  const int64_t parts = x.shape()[1];
  const int64_t length = x.shape()[2];
  const int64_t across = length / down;
  const Value columns =
      MatMul(FourierMatrix(x, parts, down, down), Reshape(x, {rows, parts * down, across}));
  const Value twiddles = ComplexTable(x, length, [&](int64_t i) {
    return std::conj(RootOfUnity(i / across * (i % across), length));
  });
  const Value turned = ComplexProduct(Reshape(columns, {rows, 2, length}), twiddles);
  const Value lines = Transpose(Reshape(turned, {rows, 2, down, across}), {0, 2, 1, 3});
  const Value y = Spectrum(Reshape(lines, {rows * down, 2, across}), across);
  return Reshape(Transpose(Reshape(y, {rows, down, 2, across}), {0, 2, 3, 1}), {rows, 2, length});
}

// 2jk is j^2 + k^2 - (k - j)^2, so the transform is a convolution with a chirp. That is done by
// transforms whose length is a power of two.
Value ByChirp(Value x) {
  const int64_t length = x.shape()[2];
  const auto padded = static_cast<int64_t>(std::bit_ceil<uint64_t>(2 * length - 1));
  const auto chirp = [&](int64_t j) { return RootOfUnity(j * j, 2 * length); };
  const Value factors = ComplexTable(x, length, [&](int64_t j) { return std::conj(chirp(j)); });
  const Value filter = ComplexTable(x, padded, [&](int64_t j) {
    const int64_t distance = std::min(j, padded - j);
    return distance < length ? chirp(distance) / static_cast<double>(padded) : Complex();
  });
  const Value spectrum = Spectrum(WithZerosAfter(ComplexProduct(x, factors), 2, padded), padded);
  const Value product = ComplexProduct(spectrum, Spectrum(Unsqueeze(filter, {0}), padded));
  return ComplexProduct(Conjugate(Spectrum(Conjugate(product), length)), factors);
}

// The greatest factor that is short enough for one product. It stays below the square root if it
// can, since equal factors take the fewest operations. A length without one gives 1.
int64_t FirstFactor(int64_t length) {
  int64_t best = 1;
  for (int64_t factor = 2; factor <= kLongestProduct; ++factor) {
    if (length % factor == 0 && (best == 1 || factor * factor <= length)) best = factor;
  }
  return best;
}

Value Spectrum(Value x, int64_t bins) {
  const int64_t rows = x.shape()[0];
  const int64_t parts = x.shape()[1];
  const int64_t length = x.shape()[2];
  if (length <= kLongestProduct) {
    const Value matrix = FourierMatrix(x, parts, length, bins);
    return Reshape(MatMul(Reshape(x, {rows, parts * length}), matrix, false, true),
                   {rows, 2, bins});
  }
  const int64_t factor = FirstFactor(length);
  return Slice(factor > 1 ? ByFactors(x, factor) : ByChirp(x), 2, 0, bins);
}

// From [..., length, 1 or 2] to [..., bins, 2]. The inverse divides by the length. With "onesided",
// which is for the forward transform of a real signal, there are length / 2 + 1 bins.
ValueInfo SpectrumType(Inputs in, const Attrs& attrs) {
  Check(in[0].dtype(), Accepts::kFloats);
  Shape shape = in[0].shape();
  Require(shape.rank() >= 2 && (Compatible(shape.back(), 1) || shape.back() == 2),
          "the last axis must hold a real number, or a real and an imaginary part");
  int64_t& length = shape[shape.rank() - 2];
  Require(length != 0 && length <= kLongestTransform, "the length must be from 1 to ",
          kLongestTransform, ", not ", length);
  if (attrs.Bool("onesided")) {
    Require(shape.back() != 2 && !attrs.Bool("inverse"),
            "only the forward transform of a real signal can be one-sided");
    if (length != kUnknownSize) length = length / 2 + 1;
  }
  shape.back() = 2;
  return {{in[0].dtype(), shape}};
}

Value Fourier(Value x, const Attrs& attrs) {
  const Shape shape = SpectrumType(Values{x}, attrs).shape;
  if (shape.Count() == 0) return Full(x, SizesOf(shape), 0);
  const int axis = x.rank() - 2;
  const int64_t length = x.shape()[axis];
  const Value signals = Transpose(Reshape(x, {-1, length, x.shape().back()}), {0, 2, 1});
  const Value y = attrs.Bool("inverse") ? Conjugate(Spectrum(Conjugate(signals), length)) / length
                                        : Spectrum(signals, shape[axis]);
  return Reshape(Transpose(y, {0, 2, 1}), SizesOf(shape));
}

// The transpose of the transform is its inverse, but for the scale.
Value FourierGradient(const Forward& op, Value dy) {
  const Value x = op.input();
  const int axis = x.rank() - 2;
  const bool inverse = op.attrs().Bool("inverse");
  if (op.attrs().Bool("onesided")) dy = WithZerosAfter(dy, axis, SizeOf(x, axis));
  const Value back = Slice(Call("dft", {dy}, {{"inverse", !inverse}}), -1, 0, SizeOf(x, axis + 1));
  const Value length = Cast(SizeOf(x, axis).In(x.builder()), x.dtype());
  return Reshape(inverse ? back / length : back * length, SizesOf(x));
}

const Registered kDft = Composite("dft", Fourier)
                            .Attr("inverse", false)
                            .Attr("onesided", false)
                            .Infer(SpectrumType)
                            .Traits(kBounded)
                            .Batch(0)
                            .Gradient(FourierGradient);

}  // namespace
}  // namespace oarlock
