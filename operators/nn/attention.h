// Scaled dot-product attention, on tensors of [batch, length, heads, width].
#pragma once

#include <cmath>
#include <optional>
#include <span>

#include "framework/program/value.h"

namespace oarlock {

// A mask of minus infinity hides a key from a query, which then reads neither that key nor its
// value. A query that sees no key gives zeros. A mask element at or below this number replaces the
// score instead of being added to it. The sum would round to the mask anyway, unless the score is
// NaN or huge.
inline constexpr double kAbsorbingMask = -1e30;

// The inputs of "attention" are a query, a key and a value; then perhaps a mask, which is added to
// the scores; then perhaps the random key of dropout. "attention_gradients" has the gradient of the
// output after the value. Input is a Value or an Operand.
template <class Input>
struct AttentionInputs {
  AttentionInputs(std::span<const Input> in, bool with_gradient, bool last_is_random)
      : query(in[0]), key(in[1]), value(in[2]) {
    size_t next = 3;
    if (with_gradient) gradient = in[next++];
    if (last_is_random && in.size() > next) random = in.back();
    if (in.size() > next + (random ? 1 : 0)) mask = in[next];
  }

  Input query;
  Input key;
  Input value;
  std::optional<Input> gradient;
  std::optional<Input> mask;
  std::optional<Input> random;
};

// As "attention", where each head of the key and the value serves several consecutive heads of the
// query. Only the compiler writes it, in place of an "attention" on repeated heads.
Value GroupedAttention(Inputs inputs, const Attrs& attrs);

// What the dot products are multiplied by.
inline double AttentionScale(const Attrs& attrs, int64_t width) {
  return attrs.Bool("scaled") ? attrs.Float("scale") : 1 / std::sqrt(static_cast<double>(width));
}

}  // namespace oarlock
