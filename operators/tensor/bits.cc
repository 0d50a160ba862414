#include "operators/tensor/bits.h"

#include <algorithm>
#include <cstring>
#include <memory>
#include <utility>

#include "framework/program/scheduling_costs.h"
#include "framework/registry.h"

namespace oarlock {
namespace {

// These work on eight bools as one little-endian word.
constexpr uint64_t kLowBits = 0x0101010101010101;

uint64_t NonzeroBytes(uint64_t word) {
  constexpr uint64_t kLowSeven = 0x7F * kLowBits;
  return (((word & kLowSeven) + kLowSeven) | word) >> 7 & kLowBits;
}

// Packs eight bools into a byte. The multiplication moves the low bit of byte i to bit 56 + i, and
// no two partial products overlap.
uint8_t PackByte(uint64_t bools) { return NonzeroBytes(bools) * 0x0102040810204080 >> 56; }
uint64_t UnpackByte(uint8_t bits) { return NonzeroBytes(bits * kLowBits & 0x8040201008040201); }

template <bool kPack>
class BitsKernel final : public Kernel {
 public:
  explicit BitsKernel(const PrimitiveCall& call)
      : bools_(kPack ? call.inputs[0] : call.output()),
        bits_(kPack ? call.output() : call.inputs[0]),
        rows_(bits_.shape()[0]),
        columns_(bools_.size() / rows_) {
    constexpr double kNanosecondsPerWord = 1;
    needs_.nanoseconds = kNanosecondsPerWord * static_cast<double>(bits_.size());
    needs_.uses_threads = rows_ > 1 && needs_.nanoseconds >= scheduling::kWorthSplittingNanoseconds;
  }

  void Run(const Buffers& buffers, KernelContext& context) const override {
    const int64_t first = context.rows.Begin(rows_);
    const int64_t count = context.rows.End(rows_) - first;
    const int64_t tasks = context.TasksFor(needs_.nanoseconds, count);
    context.ParallelFor(tasks, [&](int64_t task, KernelContext&) {
      for (int64_t row = first + count * task / tasks; row < first + count * (task + 1) / tasks;
           ++row) {
        RunRow(buffers.Get<uint8_t>(bools_) + row * columns_,
               buffers.Get<uint8_t>(bits_) + row * bits_.shape()[1], columns_);
      }
    });
  }

  bool CanShareRows(int64_t parts, const std::vector<bool>& changing) const override {
    const auto stays = [&](const Operand& x) {
      return !changing[x.buffer] || x.StaysInParts(parts);
    };
    return rows_ % parts == 0 && stays(bools_) && stays(bits_);
  }

 private:
  static void RunRow(uint8_t* bools, uint8_t* bits, int64_t columns) {
    for (; columns >= 8; columns -= 8, bools += 8) RunWord(bools, *bits++, 8);
    if (columns > 0) RunWord(bools, *bits, columns);
  }

  [[gnu::always_inline]] static void RunWord(uint8_t* bools, uint8_t& bits, size_t count) {
    uint64_t word = kPack ? 0 : UnpackByte(bits);
    if constexpr (kPack) {
      std::memcpy(&word, bools, count);
      bits = PackByte(word);
    } else {
      std::memcpy(bools, &word, count);
    }
  }

  Operand bools_;
  Operand bits_;
  int64_t rows_;
  int64_t columns_;
};

// The plain loop, a bit at a time.
template <bool kPack>
void BitsReference(std::span<const DenseArray> in, const DenseArray& out, const Attrs&) {
  const DenseArray& bools = kPack ? in[0] : out;
  const DenseArray& bits = kPack ? out : in[0];
  const int64_t columns = bools.size / bits.shape->front();
  std::fill_n(out.data<uint8_t>(), out.size, 0);
  for (int64_t i = 0; i < bools.size; ++i) {
    uint8_t& byte = bits.data<uint8_t>()[i / columns * bits.shape->back() + i % columns / 8];
    const int bit = 1 << i % columns % 8;
    if (kPack && bools.data<uint8_t>()[i] != 0) byte |= bit;
    if (!kPack && (byte & bit) != 0) bools.data<uint8_t>()[i] = 1;
  }
}

template <bool kPack>
Define Repacking(const char* name, ShapeRule rule) {
  return Primitive(name, std::move(rule))
      .Traits(kDenseInputs)
      .Reference(BitsReference<kPack>)
      .Kernel(Device::kCpu,
              [](const PrimitiveCall& call) { return std::make_unique<BitsKernel<kPack>>(call); });
}

ValueInfo PackedType(Inputs in, const Attrs&) { return {BitsType(in[0].shape())}; }
ValueInfo UnpackedType(Inputs, const Attrs& attrs) {
  return {{DType::kBool, attrs.Get<Ints>("shape")}};
}

const OpDef kPackBits = Repacking<true>("pack_bits", PackedType).def();
const OpDef kUnpackBits = Repacking<false>("unpack_bits", UnpackedType).Attr("shape", Ints{}).def();

}  // namespace

TensorType BitsType(const Shape& mask) {
  const int64_t rows = mask.rank() > 1 && mask.Count(1, mask.rank()) >= 8 ? mask[0] : 1;
  return {DType::kUInt8, {rows, rows == 0 ? 0 : CeilDiv(mask.Count() / rows, 8)}};
}

Value PackBits(Value mask) { return mask.builder().Emit(kPackBits, {&mask, 1}, {}).front(); }

Value UnpackBits(Value bits, const Shape& mask) {
  return bits.builder().Emit(kUnpackBits, {&bits, 1}, {{"shape", Ints(mask)}}).front();
}

bool IsPackBits(const OpDef& def) { return &def == &kPackBits; }
bool IsUnpackBits(const OpDef& def) { return &def == &kUnpackBits; }

}  // namespace oarlock
