// The instructions that compute in registers.
#include <algorithm>
#include <utility>

#include "operators/cpu/codegen/x86/encoder.h"

namespace oarlock::cpu::x86 {

void Encoder::Unary(const LaneInstruction& in) {
  using enum LaneOp;
  constexpr uint8_t kRoundDown = 9;
  const Xbyak::Ymm x = registers_.InRegister(in.inputs[0], in.bytes);
  const Xbyak::Ymm to = registers_.Result(in.bytes);
  const bool wide = ItemSize(in.dtype) == 8;
  const auto bits = static_cast<uint8_t>(in.immediate);
  if (in.op == kSqrt) return wide ? vsqrtpd(to, x) : vsqrtps(to, x);
  if (in.op == kShiftLeft) return wide ? vpsllq(to, x, bits) : vpslld(to, x, bits);
  if (in.op == kShiftRight) return wide ? vpsrlq(to, x, bits) : vpsrld(to, x, bits);
  if (avx512_) return wide ? vrndscalepd(to, x, kRoundDown) : vrndscaleps(to, x, kRoundDown);
  wide ? vroundpd(to, x, kRoundDown) : vroundps(to, x, kRoundDown);
}

void Encoder::Binary(const LaneInstruction& in) {
  using enum LaneOp;
  const LaneOp op = in.op;
  // Only the second operand can be in memory, where values from before the rows mostly are.
  const bool swaps = (op == kAdd || op == kMultiply) &&
                     program_.instructions[in.inputs[0]].section == Section::kBefore;
  const Xbyak::Ymm a = registers_.InRegister(in.inputs[swaps ? 1 : 0], in.bytes);
  const Xbyak::Operand& b = registers_.Anywhere(in.inputs[swaps ? 0 : 1], in.bytes);
  const Xbyak::Ymm to = registers_.Result(in.bytes);
  const bool wide = ItemSize(in.dtype) == 8;
  if (op == kAnd) return vandps(to, a, b);
  if (op == kAndNot) return vandnps(to, a, b);
  if (op == kOr) return vorps(to, a, b);
  if (op == kXor) return vxorps(to, a, b);
  if (!IsFloat(in.dtype) && op == kAdd) return wide ? vpaddq(to, a, b) : vpaddd(to, a, b);
  if (!IsFloat(in.dtype)) return wide ? vpsubq(to, a, b) : vpsubd(to, a, b);
  if (op == kAdd) return wide ? vaddpd(to, a, b) : vaddps(to, a, b);
  if (op == kSubtract) return wide ? vsubpd(to, a, b) : vsubps(to, a, b);
  if (op == kMultiply) return wide ? vmulpd(to, a, b) : vmulps(to, a, b);
  if (op == kDivide) return wide ? vdivpd(to, a, b) : vdivps(to, a, b);
  if (op == kMinimum) return wide ? vminpd(to, a, b) : vminps(to, a, b);
  wide ? vmaxpd(to, a, b) : vmaxps(to, a, b);
}

void Encoder::MultiplyIntegers(const LaneInstruction& in) {
  vmovq(rax, registers_.InRegister(in.inputs[0], 16));
  vmovq(rcx, registers_.InRegister(in.inputs[1], 16));
  imul(rax, rcx);
  vmovq(registers_.Result(16), rax);
}

// The instruction overwrites one of its operands, so it takes one that dies here if it can.
void Encoder::MultiplyAdd(const LaneInstruction& in) {
  auto [a, b, c] = in.inputs;
  const bool wide = ItemSize(in.dtype) == 8;
  const bool negates = in.op == LaneOp::kNegMulAdd;
  if (registers_.CanOverwrite(b) && !registers_.CanOverwrite(a)) std::swap(a, b);
  if (!registers_.CanOverwrite(c) && registers_.CanOverwrite(a)) {
    const Xbyak::Ymm factor = registers_.InRegister(b, in.bytes);
    const Xbyak::Operand& term = registers_.Anywhere(c, in.bytes);
    const Xbyak::Ymm to = registers_.ResultOver(a, in.bytes);
    if (negates) return wide ? vfnmadd213pd(to, factor, term) : vfnmadd213ps(to, factor, term);
    return wide ? vfmadd213pd(to, factor, term) : vfmadd213ps(to, factor, term);
  }
  if (program_.instructions[a].section == Section::kBefore) std::swap(a, b);
  const Xbyak::Ymm left = registers_.InRegister(a, in.bytes);
  const Xbyak::Operand& right = registers_.Anywhere(b, in.bytes);
  const Xbyak::Ymm to = registers_.ResultOver(c, in.bytes);
  if (negates) return wide ? vfnmadd231pd(to, left, right) : vfnmadd231ps(to, left, right);
  wide ? vfmadd231pd(to, left, right) : vfmadd231ps(to, left, right);
}

void Encoder::Compare(const LaneInstruction& in) {
  const bool wide = ItemSize(in.dtype) == 8;
  const bool floats = IsFloat(in.dtype);
  const uint8_t predicate = in.op == LaneOp::kEqual ? 0 : in.op == LaneOp::kLess ? 1 : 2;
  // For integers, AVX2 has only "equal" and "greater".
  const bool swaps = !avx512_ && !floats;
  const Xbyak::Ymm a = registers_.InRegister(in.inputs[swaps ? 1 : 0], in.bytes);
  const Xbyak::Operand& b = registers_.Anywhere(in.inputs[swaps ? 0 : 1], in.bytes);
  const Xbyak::Ymm to = registers_.Result(in.bytes);
  if (avx512_) {
    if (floats) wide ? vcmppd(k1, a, b, predicate) : vcmpps(k1, a, b, predicate);
    if (!floats) wide ? vpcmpq(k1, a, b, predicate) : vpcmpd(k1, a, b, predicate);
    return wide ? vpmovm2q(to, k1) : vpmovm2d(to, k1);
  }
  if (floats) return wide ? vcmppd(to, a, b, predicate) : vcmpps(to, a, b, predicate);
  if (in.op == LaneOp::kEqual) return wide ? vpcmpeqq(to, a, b) : vpcmpeqd(to, a, b);
  wide ? vpcmpgtq(to, a, b) : vpcmpgtd(to, a, b);
}

void Encoder::Select(const LaneInstruction& in) {
  const auto [mask, if_set, if_clear] = in.inputs;
  if (const LaneInstruction& fixed = program_.instructions[mask];
      !avx512_ && fixed.op == LaneOp::kConstant) {
    uint8_t bits = 0;
    for (int word = 0; word < 8; ++word)
      bits |= program_.constants[fixed.immediate][word] >> 31 << word;
    const Xbyak::Ymm otherwise = registers_.InRegister(if_clear, in.bytes);
    const Xbyak::Operand& chosen = registers_.Anywhere(if_set, in.bytes);
    return vblendps(registers_.Result(in.bytes), otherwise, chosen, bits);
  }
  if (!avx512_) {
    const Xbyak::Ymm choice = registers_.InRegister(mask, in.bytes);
    const Xbyak::Ymm otherwise = registers_.InRegister(if_clear, in.bytes);
    const Xbyak::Operand& chosen = registers_.Anywhere(if_set, in.bytes);
    return vblendvps(registers_.Result(in.bytes), otherwise, chosen, choice);
  }
  // The truth tables of (a ? b : c) and of (c ? b : a).
  constexpr uint8_t kFirstChooses = 0xCA;
  constexpr uint8_t kLastChooses = 0xD8;
  const bool over_mask = !registers_.CanOverwrite(if_clear);
  const Xbyak::Ymm second = registers_.InRegister(if_set, in.bytes);
  const Xbyak::Operand& third = registers_.Anywhere(over_mask ? if_clear : mask, in.bytes);
  vpternlogd(registers_.ResultOver(over_mask ? mask : if_clear, in.bytes), second, third,
             over_mask ? kFirstChooses : kLastChooses);
}

void Encoder::Permute(const LaneInstruction& in) {
  const int bytes = program_.instructions[in.inputs[1]].bytes;
  const Xbyak::Ymm x = registers_.InRegister(in.inputs[0], bytes);
  const Xbyak::Ymm words = registers_.InRegister(in.inputs[1], bytes);
  const Xbyak::Ymm to = registers_.Result(bytes);
  bytes == 16 ? vpermilps(to, x, words) : vpermps(to, words, x);
}

void Encoder::Convert(const LaneInstruction& in) {
  const auto from = static_cast<DType>(in.immediate);
  if (from == DType::kInt32 || in.dtype == DType::kInt32) {
    const Xbyak::Ymm x = registers_.InRegister(in.inputs[0], in.bytes);
    const Xbyak::Ymm to = registers_.Result(in.bytes);
    return from == DType::kInt32 ? vcvtdq2ps(to, x) : vcvttps2dq(to, x);
  }
  const bool widens = from == DType::kFloat32 && in.dtype == DType::kFloat64;
  const bool narrows = from == DType::kFloat64 && in.dtype == DType::kFloat32;
  // The instruction's size is that of the side with doubles.
  const int half = std::max(in.bytes / 2, 16);
  const Xbyak::Ymm x = registers_.InRegister(in.inputs[0], narrows ? in.bytes : half);
  const Xbyak::Ymm to = registers_.Result(widens ? in.bytes : half);
  if (widens) return vcvtps2pd(to, x);
  if (narrows) return vcvtpd2ps(to, x);
  if (from == DType::kInt64) {
    vmovq(rax, x);
    return in.dtype == DType::kFloat64 ? vcvtsi2sd(to, x, rax) : vcvtsi2ss(to, x, rax);
  }
  from == DType::kFloat64 ? vcvttsd2si(rax, x) : vcvttss2si(rax, x);
  vmovq(to, rax);
}

}  // namespace oarlock::cpu::x86
