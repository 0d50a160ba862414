// Encodes lane instructions as x86 instructions. Masks are vectors with AVX-512 too, so that there
// is one kind of register to allocate.
#pragma once

#include <xbyak/xbyak.h>

#include <optional>
#include <span>
#include <vector>

#include "operators/cpu/codegen/x86/vector_registers.h"

namespace oarlock::cpu::x86 {

class Encoder : public Xbyak::CodeGenerator {
 public:
  // As the count of a load or a store: the columns that are left after the whole vectors.
  static constexpr int kLastColumns = -1;

  // Writes the constants. `body` tells which pointers and values are worth keeping at hand.
  Encoder(const LaneProgram& program, std::span<const int> body, std::span<std::byte> memory);

  // The function's prologue and epilogue.
  void Enter();
  void Leave();
  void Encode(std::span<const int> block);
  void SetMode(bool flushes);
  void AdvancePointers();

  // In encode_reductions.cc. A row's partial results start in 128 bytes of lanes.
  void StartReductions();
  // Halves them until they take no more than this.
  void NarrowReductions(int bytes);
  void FinishReductions();

  int64_t frame_bytes() const { return registers_.frame_bytes(); }

  Xbyak::Label after_rows;

 private:
  // A variable is in a register of its own, or in a slot of the frame.
  struct Variable {
    std::optional<int> reg;
    int64_t slot = 0;
    int value = kNoValue;  // What kGet has last read from the slot.
  };

  void AssignPointerRegisters(std::span<const int> body);
  void Encode(int value, const LaneInstruction& in);

  // In encode_memory.cc.
  Xbyak::Reg64 PointerOf(const LaneInstruction& in);
  Xbyak::RegExp AddressOf(const LaneInstruction& in);
  Xbyak::Opmask CountAsMask(const LaneInstruction& in);
  Xbyak::Ymm CountAsVector(const LaneInstruction& in);
  template <class EncodeLane>
  void ForEachCountedLane(const LaneInstruction& in, const EncodeLane& encode);
  void Broadcast(const Xbyak::Ymm& to, const Xbyak::RegExp& from, int64_t element_bytes);
  void Load(const LaneInstruction& in);
  void LoadBytes(const LaneInstruction& in);
  void StoreInPieces(const LaneInstruction& in, const Xbyak::Ymm& from, const Xbyak::Address& to);
  void Store(const LaneInstruction& in);
  void StoreBytes(const LaneInstruction& in);
  void Get(int value, const LaneInstruction& in);
  void Set(const LaneInstruction& in);

  // In encode_arithmetic.cc.
  void Unary(const LaneInstruction& in);
  void Binary(const LaneInstruction& in);
  void MultiplyIntegers(const LaneInstruction& in);
  void MultiplyAdd(const LaneInstruction& in);
  void Compare(const LaneInstruction& in);
  void Select(const LaneInstruction& in);
  void Permute(const LaneInstruction& in);
  void Convert(const LaneInstruction& in);

  // In encode_reductions.cc.
  Xbyak::Ymm Partial(size_t reduction, int vector, int bytes) const;
  Xbyak::Address NeutralOf(const LaneInstruction& reduction);
  void Combine(const LaneInstruction& reduction, const Xbyak::Ymm& partial, const Xbyak::Ymm& x);
  void MoveUpperHalfDown(const Xbyak::Ymm& to, const Xbyak::Ymm& from, int bytes);
  void Reduce(const LaneInstruction& in);

  // The offsets of what precedes the program's constants. The first 32 bytes are all ones and the
  // next all zeros, so that a load from within them gives a mask of some first lanes.
  static constexpr int kEndOfOnes = -96;
  static constexpr int kModes = -64;
  static constexpr int kLowBitOfEachByte = -56;
  static constexpr int kLowBytes = -32;  // The indices of each word's first byte.

  const LaneProgram& program_;
  bool avx512_;
  bool calls_;
  std::vector<LaneInstruction> reductions_;
  int partial_bytes_ = 0;
  std::vector<int> next_partials_;  // For each reduction, the vector that takes its next input.
  int pinned_;  // The number of registers that hold variables or partial results.
  int spare_;   // A vector register for use within one instruction.
  VectorRegisters registers_;
  std::vector<Variable> variables_;
  std::vector<std::optional<Xbyak::Reg64>> pointers_;
  // For AVX2, the slots with the number of the last columns and with their mask.
  int64_t last_count_;
  int64_t last_mask_;
  bool flushing_ = false;
  Xbyak::Label constants_;
};

}  // namespace oarlock::cpu::x86
