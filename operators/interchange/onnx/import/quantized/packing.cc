// Pack and Unpack. A group of codes are the digits of one number, and the bits of those numbers
// follow each other through the bytes of a row. The least significant always comes first.
#include <bit>
#include <limits>
#include <utility>

#include "operators/interchange/onnx/import/node.h"
#include "operators/interchange/shapes.h"
#include "operators/tensor/index.h"
#include "operators/tensor/rearrange.h"

namespace oarlock::onnx::importing {
namespace {

// Numbers of `count` digits, along the last axis of an int64 tensor.
struct Numerals {
  int64_t radix;
  int64_t count;

  Value PlaceValues(Node& node) const {
    Ints powers = {1};
    while (std::ssize(powers) < count) powers.push_back(powers.back() * radix);
    return node.Integers(powers);
  }

  Size NumbersFor(const Size& digits) const { return digits.Plus(count - 1).Over(count); }

  Value Digits(Node& node, Value numbers) const {
    const Value shifted = FloorDivide(Unsqueeze(numbers, {numbers.rank()}), PlaceValues(node));
    return MergeAxes(Call("remainder", {shifted, node.Integer(radix)}), numbers.rank() - 1,
                     numbers.rank() + 1);
  }

  // The last number is filled up with zeros.
  Value Numbers(Node& node, Value digits) const {
    const int last = digits.rank() - 1;
    const Size numbers = NumbersFor(SizeOf(digits, last));
    const Size lacking = numbers.Times(count).Minus(SizeOf(digits, last));
    const Value whole = Concat({digits, Full(digits, SizesWith(digits, last, lacking), 0)}, last);
    const Value groups = Reshape(whole, ConcatSizes(SizesOf(digits, 0, last), {numbers, count}));
    return Sum(groups * PlaceValues(node), {last + 1});
  }
};

constexpr Numerals kBitsOfBytes = {2, 8};

// The codes of a group, and the bits of the number that they make.
std::pair<Numerals, Numerals> GroupFormat(Node& node) {
  Require(node.Has("bits") != (node.Has("radix") || node.Has("group_size")),
          "it takes either bits, or a radix and a group_size");
  const int64_t bits = node.Int("bits", 1);
  Require(bits >= 1 && bits <= 8, "its bits cannot be ", bits);
  const Numerals codes = node.Has("bits") ? Numerals{int64_t{1} << bits, 1}
                                          : Numerals{node.Int("radix"), node.Int("group_size")};
  Require(codes.radix >= 2 && codes.radix <= 256 && codes.count > 0, "it cannot group ",
          codes.count, " codes of radix ", codes.radix);
  int64_t values = 1;
  for (int64_t i = 0; i < codes.count; ++i) {
    Require(values <= std::numeric_limits<int64_t>::max() / codes.radix,
            "a group must fit in an int64");
    values *= codes.radix;
  }
  return {codes, {2, static_cast<int64_t>(std::bit_width(static_cast<uint64_t>(values - 1)))}};
}

const Translated kPack("Pack Unpack", [](Node& node) {
  const Value x = node.Input();
  RequireType(x.dtype() == DType::kUInt8, "it takes uint8, not ", x.dtype());
  RequireSupport(node.Type("output_type", DType::kUInt8) == DType::kUInt8,
                 "words wider than uint8");
  const auto [codes, bits] = GroupFormat(node);
  const int axis = node.Axis(-1, x.rank());
  const int last = x.rank() - 1;
  Value rows = Cast(WithAxisMoved(x, axis, last), DType::kInt64);
  if (node.type() == "Pack") {
    rows = kBitsOfBytes.Numbers(node, bits.Digits(node, codes.Numbers(node, rows)));
  } else {
    const Size asked(node.Input(1));
    const Value needed =
        kBitsOfBytes.NumbersFor(codes.NumbersFor(asked).Times(bits.count)).In(node.program());
    const Value is_sound = asked.In(node.program()) >= 0;
    const Value fits = Equal(needed, SizeOf(x, axis).In(node.program()));
    const Size count = CheckedSize(asked, is_sound & fits, "the count must fit the packed bytes");
    rows = codes.Digits(node, bits.Numbers(node, kBitsOfBytes.Digits(node, rows)));
    rows = Slice(rows, last, 0, count);
  }
  return WithAxisMoved(Cast(rows, DType::kUInt8), last, axis);
});

}  // namespace
}  // namespace oarlock::onnx::importing
