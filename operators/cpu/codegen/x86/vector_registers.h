// Allocates the vector registers of a straight-line block while it is being encoded. When none is
// free, the value whose next use is farthest away goes to a slot of the frame.
#pragma once

#include <xbyak/xbyak.h>

#include <array>
#include <limits>
#include <optional>
#include <span>
#include <vector>

#include "operators/lanes/lane_program.h"

namespace oarlock::cpu::x86 {

// The general registers that have one use throughout the code.
inline const Xbyak::Reg64 kFrameBase(Xbyak::Operand::RBX);
inline const Xbyak::Reg64 kConstantsBase(Xbyak::Operand::RBP);
inline const Xbyak::Reg64 kColumns(Xbyak::Operand::R12);
inline const Xbyak::Reg64 kColumn(Xbyak::Operand::R13);
inline const Xbyak::Reg64 kRowsLeft(Xbyak::Operand::R14);
inline const Xbyak::Reg64 kTableBase(Xbyak::Operand::R15);

// A vector register of any size.
Xbyak::Ymm Vector(int index, int bytes);

class VectorRegisters {
 public:
  // It hands out the registers below `count`.
  VectorRegisters(Xbyak::CodeGenerator& out, const LaneProgram& program, int count);

  // Reserves a vector's worth of the frame for good, and returns its offset.
  int64_t NewSlot();
  int64_t frame_bytes() const { return frame_bytes_; }
  // Has the value stay in the frame for later blocks.
  void Keep(int value) { values_[value].stays = true; }
  // Says that a slot holds the value, until Displace is called for it.
  void Adopt(int value, int64_t slot);
  void Displace(int value);

  // The instructions of a block are visited in order, each between Begin and End.
  void StartBlock(std::span<const int> block);
  void Begin(int value);
  void End();

  // These give an input of the current instruction, and come before its result.
  Xbyak::Ymm InRegister(int value, int bytes);
  const Xbyak::Operand& Anywhere(int value, int bytes);  // At most once for an instruction.
  Xbyak::RegExp InMemory(int value);
  // Whether ResultOver needs no copy of this input.
  bool CanOverwrite(int value) const;

  // The result's register, which may be that of an input.
  Xbyak::Ymm Result(int bytes);
  // The result's register, holding this input. The other inputs stay intact.
  Xbyak::Ymm ResultOver(int value, int bytes);

  // A register that is free until the next one is asked for. Between blocks, all are free.
  int Borrow() { return TakeRegister(); }
  // Frees all registers, before a call.
  void SpillAll();

 private:
  static constexpr int kNever = std::numeric_limits<int>::max();
  static constexpr int kNone = -1;

  struct State {
    int reg = kNone;
    int64_t slot = kNone;
    bool stays = false;  // Its slot is not given back when the value dies.
    int next_use = kNever;
  };

  const LaneInstruction& Current() const { return program_.instructions[current_]; }
  int TakeRegister();
  void Assign(int value, int reg);
  void Release(int value);

  Xbyak::CodeGenerator& out_;
  const LaneProgram& program_;
  std::vector<State> values_;
  std::vector<int> holders_;  // The value in each register.
  std::vector<int64_t> free_slots_;
  int64_t frame_bytes_;
  // For each position in the block, where each of its inputs is used next.
  std::vector<std::array<int, 3>> later_uses_;
  int position_ = 0;
  int current_ = kNoValue;
  Xbyak::Ymm register_operand_;
  std::optional<Xbyak::Address> memory_operand_;
};

}  // namespace oarlock::cpu::x86
