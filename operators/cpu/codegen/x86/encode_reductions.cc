// The reductions of rows. Their partial results have registers of their own.
#include <algorithm>

#include "framework/program/frozen_costs.h"
#include "operators/cpu/codegen/x86/encoder.h"

namespace oarlock::cpu::x86 {

Xbyak::Ymm Encoder::Partial(size_t reduction, int vector, int bytes) const {
  const int vectors = frozen::kVirtualLaneBytes / program_.vector_bytes;
  return Vector(spare_ + 1 + static_cast<int>(reduction) * vectors + vector, std::max(bytes, 16));
}

Xbyak::Address Encoder::NeutralOf(const LaneInstruction& reduction) {
  return ptr[registers_.InMemory(reduction.inputs[1])];
}

// It may overwrite the spare register, which `x` may be.
void Encoder::Combine(const LaneInstruction& reduction, const Xbyak::Ymm& partial,
                      const Xbyak::Ymm& x) {
  constexpr uint8_t kOrdered = 7;
  const bool wide = ItemSize(reduction.dtype) == 8;
  const auto op = static_cast<LaneOp>(reduction.immediate);
  if (op == LaneOp::kAdd) return wide ? vaddpd(partial, partial, x) : vaddps(partial, partial, x);
  const auto extreme = [&](const Xbyak::Ymm& to) {
    if (op == LaneOp::kMaximum) return wide ? vmaxpd(to, partial, x) : vmaxps(to, partial, x);
    wide ? vminpd(to, partial, x) : vminps(to, partial, x);
  };
  // The instructions give `x` if either is NaN, so a partial result that is NaN has to be kept.
  if (avx512_) {
    wide ? vcmppd(k1, partial, partial, kOrdered) : vcmpps(k1, partial, partial, kOrdered);
    return extreme(partial | k1);
  }
  const int bytes = static_cast<int>(partial.getBit() / 8);
  const Xbyak::Ymm result = Vector(spare_, bytes);
  const Xbyak::Ymm is_number = Vector(registers_.Borrow(), bytes);
  extreme(result);
  wide ? vcmppd(is_number, partial, partial, kOrdered)
       : vcmpps(is_number, partial, partial, kOrdered);
  vblendvps(partial, partial, result, is_number);
}

// `bytes` is the size of a half.
void Encoder::MoveUpperHalfDown(const Xbyak::Ymm& to, const Xbyak::Ymm& from, int bytes) {
  const Xbyak::Xmm low(to.getIdx());
  const Xbyak::Xmm source(from.getIdx());
  const Xbyak::Ymm half(from.getIdx());
  if (bytes == 32) return vextractf64x4(Xbyak::Ymm(to.getIdx()), Xbyak::Zmm(from.getIdx()), 1);
  if (bytes == 16) return avx512_ ? vextractf32x4(low, half, 1) : vextractf128(low, half, 1);
  bytes == 8 ? vunpckhpd(low, source, source) : vmovshdup(low, source);
}

void Encoder::StartReductions() {
  partial_bytes_ = frozen::kVirtualLaneBytes;
  next_partials_.assign(reductions_.size(), 0);
  for (size_t i = 0; i < reductions_.size(); ++i) {
    for (int vector = 0; vector < partial_bytes_ / program_.vector_bytes; ++vector)
      vmovaps(Partial(i, vector, program_.vector_bytes), NeutralOf(reductions_[i]));
  }
}

void Encoder::NarrowReductions(int bytes) {
  while (partial_bytes_ > bytes) {
    const int half = partial_bytes_ /= 2;
    const int vectors = half / program_.vector_bytes;
    for (size_t i = 0; i < reductions_.size(); ++i) {
      for (int vector = 0; vector < vectors; ++vector) {
        Combine(reductions_[i], Partial(i, vector, program_.vector_bytes),
                Partial(i, vector + vectors, program_.vector_bytes));
      }
      if (vectors > 0) continue;
      const Xbyak::Ymm upper = Vector(spare_, std::max(half, 16));
      MoveUpperHalfDown(upper, Partial(i, 0, half), half);
      Combine(reductions_[i], Partial(i, 0, half), upper);
    }
  }
}

void Encoder::Reduce(const LaneInstruction& in) {
  const size_t index =
      std::ranges::find(reductions_, in.pointer, &LaneInstruction::pointer) - reductions_.begin();
  const Xbyak::Ymm x = registers_.InRegister(in.inputs[0], in.bytes);
  if (in.count != kLastColumns) {
    const int vector = next_partials_[index]++ % (partial_bytes_ / in.bytes);
    return Combine(in, Partial(index, vector, in.bytes), x);
  }
  const Xbyak::Ymm partial = Partial(index, 0, partial_bytes_);
  const Xbyak::Ymm padded = Vector(spare_, in.bytes);
  if (!avx512_) {
    const Xbyak::Ymm neutral = Vector(registers_.Borrow(), in.bytes);
    vmovaps(neutral, NeutralOf(in));
    vblendvps(padded, neutral, x, CountAsVector(in));
    return Combine(in, partial, padded);
  }
  vmovaps(padded, NeutralOf(in));
  ItemSize(in.dtype) == 8 ? vmovapd(padded | k2, x) : vmovaps(padded | k2, x);
  const Xbyak::Ymm half = Vector(spare_, partial_bytes_);
  Combine(in, partial, half);
  MoveUpperHalfDown(half, padded, partial_bytes_);
  Combine(in, partial, half);
}

void Encoder::FinishReductions() {
  NarrowReductions(program_.column_bytes);
  for (size_t i = 0; i < reductions_.size(); ++i) {
    const Xbyak::Address to = ptr[PointerOf(reductions_[i])];
    const Xbyak::Xmm result(Partial(i, 0, 16).getIdx());
    program_.column_bytes == 8 ? vmovsd(to, result) : vmovss(to, result);
  }
}

}  // namespace oarlock::cpu::x86
