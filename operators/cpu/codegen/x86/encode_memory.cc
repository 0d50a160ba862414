// Loads, stores and variables. A load or a store touches no byte beyond its count.
#include <bit>

#include "operators/cpu/codegen/x86/encoder.h"

namespace oarlock::cpu::x86 {
namespace {

int LanesOf(const LaneInstruction& in) { return in.bytes / static_cast<int>(ItemSize(in.dtype)); }
bool HasWideLanes(const LaneInstruction& in) { return ItemSize(in.dtype) == 8; }

}  // namespace

// It may use rax.
Xbyak::Reg64 Encoder::PointerOf(const LaneInstruction& in) {
  if (!pointers_[in.pointer]) mov(rax, ptr[kTableBase + 8 * static_cast<size_t>(in.pointer)]);
  return pointers_[in.pointer].value_or(rax);
}

// It may use rax and rcx.
Xbyak::RegExp Encoder::AddressOf(const LaneInstruction& in) {
  const Xbyak::RegExp address = PointerOf(in) + in.immediate;
  if (in.op != LaneOp::kStore && in.inputs[0] != kNoValue) {
    vmovq(rcx, registers_.InRegister(in.inputs[0], 16));
    if (in.scale == 4 || in.scale == 8) return address + rcx * static_cast<int>(in.scale);
    imul(rcx, rcx, static_cast<int>(in.scale));
    return address + rcx;
  }
  return program_.column_bytes != 0 && in.op != LaneOp::kBroadcast
             ? address + kColumn * static_cast<int>(in.element_bytes())
             : address;
}

// Only a program without columns has other counts than whole vectors, so kColumn is free here.
Xbyak::Opmask Encoder::CountAsMask(const LaneInstruction& in) {
  if (in.count == kLastColumns) return k2;
  mov(kColumn.cvt32(), (1U << in.count) - 1);
  kmovw(k3, kColumn.cvt32());
  return k3;
}

Xbyak::Ymm Encoder::CountAsVector(const LaneInstruction& in) {
  const Xbyak::Ymm mask = Vector(spare_, in.bytes);
  vmovups(mask, ptr[in.count == kLastColumns
                        ? kFrameBase + last_mask_
                        : kConstantsBase + (kEndOfOnes - in.count * ItemSize(in.dtype))]);
  return mask;
}

// AVX2 cannot mask bytes.
template <class EncodeLane>
void Encoder::ForEachCountedLane(const LaneInstruction& in, const EncodeLane& encode) {
  Xbyak::Label done;
  for (int lane = 0; lane < (in.count == kLastColumns ? LanesOf(in) - 1 : in.count); ++lane) {
    if (in.count == kLastColumns) {
      cmp(dword[kFrameBase + last_count_], lane);
      jbe(done, T_NEAR);
    }
    encode(lane);
  }
  L(done);
}

void Encoder::Broadcast(const Xbyak::Ymm& to, const Xbyak::RegExp& from, int64_t element_bytes) {
  element_bytes == 8 ? vpbroadcastq(to, ptr[from]) : vbroadcastss(to, ptr[from]);
}

void Encoder::Load(const LaneInstruction& in) {
  const Xbyak::RegExp from = AddressOf(in);
  const Xbyak::Ymm to = registers_.Result(in.bytes);
  if (in.op == LaneOp::kBroadcast) return Broadcast(to, from, in.element_bytes());
  if (in.count == LanesOf(in)) return vmovups(to, ptr[from]);
  if (!avx512_) return vmaskmovps(to, CountAsVector(in), ptr[from]);
  const Xbyak::Ymm masked = to | CountAsMask(in) | T_z;
  HasWideLanes(in) ? vmovupd(masked, ptr[from]) : vmovups(masked, ptr[from]);
}

void Encoder::LoadBytes(const LaneInstruction& in) {
  const Xbyak::RegExp from = AddressOf(in);
  const Xbyak::Ymm to = registers_.Result(in.bytes);
  const Xbyak::Xmm bytes(spare_);
  const auto widen = [&](const Xbyak::Operand& source) {
    if (in.narrow == DType::kInt8) return vpmovsxbd(to, source);
    HasWideLanes(in) ? vpmovzxbq(to, source) : vpmovzxbd(to, source);
  };
  if (in.op == LaneOp::kLoad && in.count == LanesOf(in)) {
    widen(ptr[from]);
  } else {
    if (in.op == LaneOp::kBroadcast) {
      vpbroadcastb(bytes, ptr[from]);
    } else if (avx512_) {
      vmovdqu8(bytes | CountAsMask(in) | T_z, ptr[from]);
    } else {
      vxorps(bytes, bytes, bytes);
      ForEachCountedLane(in, [&](int lane) { vpinsrb(bytes, bytes, ptr[from + lane], lane); });
    }
    widen(bytes);
  }
  if (in.narrow) return;
  if (avx512_) {
    HasWideLanes(in) ? vptestmq(k1, to, to) : vptestmd(k1, to, to);
    HasWideLanes(in) ? vpmovm2q(to, k1) : vpmovm2d(to, k1);
  } else {
    const Xbyak::Ymm zero = Vector(spare_, in.bytes);
    vxorps(zero, zero, zero);
    HasWideLanes(in) ? vpcmpgtq(to, to, zero) : vpcmpgtd(to, to, zero);
  }
}

// AVX2's masked store takes a dozen cycles on Zen, and cannot be forwarded to a load.
void Encoder::StoreInPieces(const LaneInstruction& in, const Xbyak::Ymm& from,
                            const Xbyak::Address& to) {
  const Xbyak::Xmm rest(spare_);
  lea(rax, to);
  vmovaps(rest, Xbyak::Xmm(from.getIdx()));
  for (int bytes = in.bytes / 2; bytes >= in.element_bytes(); bytes /= 2) {
    const auto lanes = static_cast<int>(bytes / in.element_bytes());
    Xbyak::Label done;
    if (in.count == kLastColumns) {
      test(byte[kFrameBase + last_count_], lanes);
      jz(done);
    } else if ((in.count & lanes) == 0) {
      continue;
    }
    bytes == 16  ? vmovups(ptr[rax], rest)
    : bytes == 8 ? vmovsd(ptr[rax], rest)
                 : vmovss(ptr[rax], rest);
    if (lanes > 1) {
      MoveUpperHalfDown(Vector(spare_, 16), bytes == 16 ? from : Vector(spare_, 16), bytes);
      add(rax, bytes);
    }
    L(done);
  }
}

void Encoder::Store(const LaneInstruction& in) {
  const Xbyak::Ymm from = registers_.InRegister(in.inputs[0], in.bytes);
  const Xbyak::Address to = ptr[AddressOf(in)];
  const int64_t bytes = in.count * in.element_bytes();
  if (bytes == in.bytes) return vmovups(to, from);
  if (bytes == 4) return vmovss(to, Xbyak::Xmm(from.getIdx()));
  if (bytes == 8) return vmovsd(to, Xbyak::Xmm(from.getIdx()));
  if (!avx512_) return StoreInPieces(in, from, to);
  const Xbyak::Address masked = to | CountAsMask(in);
  HasWideLanes(in) ? vmovupd(masked, from) : vmovups(masked, from);
}

void Encoder::StoreBytes(const LaneInstruction& in) {
  const Xbyak::Ymm from = registers_.InRegister(in.inputs[0], in.bytes);
  const Xbyak::RegExp to = AddressOf(in);
  if (avx512_) {
    const Xbyak::Ymm ones = Vector(spare_, in.bytes);
    const Xbyak::Address counted = in.count == LanesOf(in) ? ptr[to] : ptr[to] | CountAsMask(in);
    if (in.narrow) return vpmovdb(counted, from);
    HasWideLanes(in) ? vpabsq(ones, from) : vpabsd(ones, from);
    return HasWideLanes(in) ? vpmovqb(counted, ones) : vpmovdb(counted, ones);
  }
  if (in.narrow) {
    // Each half of the vector gathers its low bytes in its first word.
    const Xbyak::Ymm packed = Vector(spare_, 32);
    const Xbyak::Xmm half(spare_);
    vpshufb(packed, Vector(from.getIdx(), 32), ptr[kConstantsBase + kLowBytes]);
    vpermq(packed, packed, 0b1000);
    vpshufd(half, half, 0b1000);
    if (in.count == 8) return vmovq(ptr[to], half);
    vmovq(rcx, half);
  } else {
    HasWideLanes(in) ? vmovmskpd(ecx, from) : vmovmskps(ecx, from);
    pdep(rcx, rcx, ptr[kConstantsBase + kLowBitOfEachByte]);
  }
  if (in.count == 8) return mov(ptr[to], rcx);
  if (in.count == 4) return mov(ptr[to], ecx);
  ForEachCountedLane(in, [&](int lane) {
    mov(ptr[to + lane], cl);
    shr(rcx, 8);
  });
}

void Encoder::Get(int value, const LaneInstruction& in) {
  Variable& variable = variables_[in.immediate];
  if (variable.reg) return vmovaps(registers_.Result(in.bytes), Vector(*variable.reg, in.bytes));
  variable.value = value;
  registers_.Adopt(value, variable.slot);
}

void Encoder::Set(const LaneInstruction& in) {
  const Variable& variable = variables_[in.immediate];
  const Xbyak::Ymm from = registers_.InRegister(in.inputs[0], in.bytes);
  if (variable.reg) return vmovaps(Vector(*variable.reg, in.bytes), from);
  if (variable.value != kNoValue) registers_.Displace(variable.value);
  vmovaps(ptr[kFrameBase + variable.slot], from);
}

}  // namespace oarlock::cpu::x86
