#include "operators/cpu/codegen/x86/vector_registers.h"

#include <algorithm>
#include <utility>

#include "framework/place.h"

namespace oarlock::cpu::x86 {
namespace {

// A value in memory is loaded into a free register if it is used again this soon.
constexpr int kSoon = 24;

}  // namespace

Xbyak::Ymm Vector(int index, int bytes) {
  using Xbyak::Operand;
  return Xbyak::Ymm(index,
                    bytes == 64   ? Operand::ZMM
                    : bytes == 32 ? Operand::YMM
                                  : Operand::XMM,
                    8 * bytes);
}

VectorRegisters::VectorRegisters(Xbyak::CodeGenerator& out, const LaneProgram& program, int count)
    : out_(out),
      program_(program),
      values_(program.instructions.size()),
      holders_(count, kNoValue),
      frame_bytes_(program.frame_bytes) {}

int64_t VectorRegisters::NewSlot() {
  if (free_slots_.empty()) return std::exchange(frame_bytes_, frame_bytes_ + program_.vector_bytes);
  const int64_t slot = free_slots_.back();
  free_slots_.pop_back();
  return slot;
}

void VectorRegisters::Adopt(int value, int64_t slot) {
  values_[value].slot = slot;
  values_[value].stays = true;
}

void VectorRegisters::Displace(int value) {
  State& state = values_[value];
  if (state.next_use == kNever) return;
  InRegister(value, program_.vector_bytes);
  state.slot = kNone;
  state.stays = false;
}

void VectorRegisters::StartBlock(std::span<const int> block) {
  later_uses_.resize(block.size());
  for (int position = static_cast<int>(block.size()) - 1; position >= 0; --position) {
    const auto& inputs = program_.instructions[block[position]].inputs;
    for (size_t i = 0; i < inputs.size() && inputs[i] != kNoValue; ++i)
      later_uses_[position][i] = values_[inputs[i]].next_use;
    for (size_t i = 0; i < inputs.size() && inputs[i] != kNoValue; ++i)
      values_[inputs[i]].next_use = position;
  }
  position_ = 0;
}

void VectorRegisters::Begin(int value) {
  current_ = value;
  const auto& inputs = Current().inputs;
  for (size_t i = 0; i < inputs.size() && inputs[i] != kNoValue; ++i)
    values_[inputs[i]].next_use = later_uses_[position_][i];
}

void VectorRegisters::End() {
  if (values_[current_].stays) InMemory(current_);
  const auto [a, b, c] = Current().inputs;
  for (const int value : {a, b, c, current_}) {
    if (value == kNoValue || values_[value].next_use != kNever) continue;
    Release(value);
    if (State& state = values_[value]; state.slot != kNone && !state.stays)
      free_slots_.push_back(std::exchange(state.slot, kNone));
  }
  ++position_;
}

Xbyak::Ymm VectorRegisters::InRegister(int value, int bytes) {
  if (values_[value].reg == kNone) {
    const int reg = TakeRegister();
    out_.vmovaps(Vector(reg, program_.instructions[value].bytes), out_.ptr[InMemory(value)]);
    Assign(value, reg);
  }
  return Vector(values_[value].reg, bytes);
}

const Xbyak::Operand& VectorRegisters::Anywhere(int value, int bytes) {
  const State& state = values_[value];
  if (state.reg != kNone ||
      (state.next_use - position_ < kSoon && std::ranges::count(holders_, kNoValue) > 1))
    return register_operand_ = InRegister(value, bytes);
  return memory_operand_.emplace(out_.ptr[InMemory(value)]);
}

Xbyak::RegExp VectorRegisters::InMemory(int value) {
  const LaneInstruction& instruction = program_.instructions[value];
  if (instruction.op == LaneOp::kConstant)
    return kConstantsBase + instruction.immediate * sizeof(LaneConstant);
  State& state = values_[value];
  if (state.slot == kNone) {
    state.slot = NewSlot();
    out_.vmovaps(out_.ptr[kFrameBase + state.slot], Vector(state.reg, instruction.bytes));
  }
  return kFrameBase + state.slot;
}

bool VectorRegisters::CanOverwrite(int value) const {
  return values_[value].next_use == kNever && values_[value].reg != kNone;
}

Xbyak::Ymm VectorRegisters::Result(int bytes) {
  for (const int input : Current().inputs) {
    if (input != kNoValue && CanOverwrite(input)) Release(input);
  }
  Assign(current_, TakeRegister());
  return Vector(values_[current_].reg, bytes);
}

Xbyak::Ymm VectorRegisters::ResultOver(int value, int bytes) {
  const bool overwrites = CanOverwrite(value);
  const int from = values_[value].reg;
  const int reg = overwrites ? from : TakeRegister();
  if (overwrites) {
    Release(value);
  } else if (from != kNone) {
    out_.vmovaps(Vector(reg, bytes), Vector(from, bytes));
  } else {
    out_.vmovaps(Vector(reg, bytes), out_.ptr[InMemory(value)]);
  }
  Assign(current_, reg);
  return Vector(reg, bytes);
}

void VectorRegisters::SpillAll() {
  for (const int value : holders_) {
    if (value == kNoValue) continue;
    InMemory(value);
    Release(value);
  }
}

int VectorRegisters::TakeRegister() {
  const auto distance = [&](int value) -> int64_t {
    if (value == kNoValue) return int64_t{kNever} + 1;
    return std::ranges::count(Current().inputs, value) > 0 ? -1 : values_[value].next_use;
  };
  const auto best = std::ranges::max_element(holders_, {}, distance);
  if (const int value = *best; value != kNoValue) {
    InMemory(value);
    Release(value);
  }
  return static_cast<int>(best - holders_.begin());
}

void VectorRegisters::Assign(int value, int reg) {
  values_[value].reg = reg;
  holders_[reg] = value;
}

void VectorRegisters::Release(int value) {
  if (const int reg = std::exchange(values_[value].reg, kNone); reg != kNone)
    holders_[reg] = kNoValue;
}

}  // namespace oarlock::cpu::x86
