#include "operators/lanes/lane_program.h"

#include <algorithm>

#include "framework/place.h"
#include "framework/program/attrs.h"
#include "framework/shape.h"

namespace oarlock {

std::array<std::vector<int>, 3> LaneProgram::LiveSections() const {
  std::array<std::vector<int>, 3> sections;
  std::vector<bool> needed(instructions.size());
  for (int value = static_cast<int>(instructions.size()) - 1; value >= 0; --value) {
    const LaneInstruction& instruction = instructions[value];
    if (instruction.op == LaneOp::kConstant || !(needed[value] || instruction.HasEffect()))
      continue;
    sections[static_cast<size_t>(instruction.section)].push_back(value);
    for (const int input : instruction.inputs) {
      if (input != kNoValue) needed[input] = true;
    }
  }
  for (std::vector<int>& section : sections) std::ranges::reverse(section);
  return sections;
}

size_t LaneBuilder::Hash::operator()(const LaneInstruction& instruction) const {
  size_t hash = CombineHash(static_cast<size_t>(instruction.op), instruction.immediate);
  for (const int input : instruction.inputs) hash = CombineHash(hash, input);
  return CombineHash(hash, instruction.pointer);
}

bool LaneBuilder::IsInvariant(const LaneInstruction& instruction) const {
  using enum LaneOp;
  const LaneOp op = instruction.op;
  // A load by an index stays behind its guard.
  const bool reads_outer = (op == kLoad || op == kBroadcast) && instruction.inputs[0] == kNoValue &&
                           program.pointers[instruction.pointer] == PointerKind::kOuter;
  return (reads_outer || op == kConstant || op == kPermute || op == kSelect || op == kSpread) &&
         std::ranges::all_of(instruction.inputs, [&](int input) {
           return input == kNoValue || program.instructions[input].section == Section::kBefore;
         });
}

int LaneBuilder::Add(LaneInstruction instruction) {
  instruction.flushes = flushes && instruction.DependsOnMode();
  instruction.section = IsInvariant(instruction) ? Section::kBefore : section;
  const int value = static_cast<int>(program.instructions.size());
  if (!instruction.HasEffect()) {
    const auto [entry, added] = values_.try_emplace(instruction, value);
    if (!added) return entry->second;
  }
  program.instructions.push_back(instruction);
  return value;
}

int LaneBuilder::Constant(const LaneConstant& words, int bytes) {
  const auto [entry, added] = constants_.try_emplace(words, program.constants.size());
  if (added) program.constants.push_back(words);
  return Add({.op = LaneOp::kConstant,
              .dtype = DType::kInt32,
              .bytes = bytes,
              .immediate = entry->second});
}

int LaneBuilder::Uniform(DType dtype, uint64_t bits, int bytes) {
  LaneConstant words;
  for (size_t i = 0; i < words.size(); ++i)
    words[i] = static_cast<uint32_t>(ItemSize(dtype) == 8 && i % 2 == 1 ? bits >> 32 : bits);
  return Constant(words, bytes);
}

int LaneBuilder::AddPointer(PointerKind kind) {
  program.pointers.push_back(kind);
  return static_cast<int>(program.pointers.size()) - 1;
}

int64_t LaneBuilder::Reserve(int64_t bytes) {
  const int64_t offset = program.frame_bytes;
  program.frame_bytes += RoundUp(bytes, kAlignment);
  return offset;
}

}  // namespace oarlock
