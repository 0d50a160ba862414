// The frame of loops around a lane program's sections. encoder.cc writes the instructions in them.
#include "operators/cpu/codegen/x86/assembler.h"

#include <algorithm>
#include <memory>
#include <unordered_map>
#include <utility>

#include "operators/cpu/codegen/x86/depth_first.h"
#include "operators/cpu/codegen/x86/encoder.h"

namespace oarlock::cpu::x86 {
namespace {

using Block = std::vector<int>;

// No lane instruction takes more bytes than this, with its spills.
constexpr size_t kMostInstructionBytes = 192;
constexpr size_t kMostSkeletonBytes = 2048;

// A copy of the body that covers this many vectors of columns. 0 stands for a part of one.
struct Unrolled {
  int vectors;
  Block block;
};

// The copies take turns, an instruction each, so that one computes while another waits for a
// result. They share the broadcasts.
Unrolled Unroll(LaneProgram& program, const Block& body, int vectors) {
  const int copies = std::max(vectors, 1);
  Unrolled unrolled{vectors};
  std::unordered_map<int, int> first_copy;
  const auto is_shared = [&](int value) {
    return program.instructions[value].op == LaneOp::kBroadcast;
  };
  for (const int value : body) {
    first_copy[value] = static_cast<int>(program.instructions.size());
    for (int copy = 0; copy < (is_shared(value) ? 1 : copies); ++copy) {
      LaneInstruction instruction = program.instructions[value];
      for (int& input : instruction.inputs) {
        if (const auto found = first_copy.find(input); found != first_copy.end())
          input = found->second + (is_shared(input) ? 0 : copy);
      }
      const bool moves = instruction.op == LaneOp::kLoad || instruction.op == LaneOp::kStore;
      if (moves) instruction.immediate += instruction.element_bytes() * instruction.count * copy;
      if (vectors == 0 && (moves || instruction.op == LaneOp::kReduce))
        instruction.count = Encoder::kLastColumns;
      unrolled.block.push_back(static_cast<int>(program.instructions.size()));
      program.instructions.push_back(instruction);
    }
  }
  return unrolled;
}

std::vector<Unrolled> UnrollColumns(LaneProgram& program, const Block& body) {
  // Four copies of a longer body would outgrow the cache of decoded instructions.
  constexpr size_t kLongestFourfoldBody = 160;
  // With AVX2, four vectors make up the lanes of a reduction.
  const bool needs_four = program.vector_bytes == 32 && std::ranges::any_of(body, [&](int value) {
                            return program.instructions[value].op == LaneOp::kReduce;
                          });
  const bool fourfold = needs_four || body.size() <= kLongestFourfoldBody;
  std::vector<Unrolled> copies;
  for (const int vectors : {4, 2, 1, 0}) {
    if (vectors < 4 || fourfold) copies.push_back(Unroll(program, body, vectors));
  }
  return copies;
}

void EncodeColumns(Encoder& out, const std::vector<Unrolled>& copies, int vector_bytes, int lanes) {
  out.xor_(kColumn, kColumn);
  out.StartReductions();
  for (const auto& [vectors, block] : copies) {
    Xbyak::Label again;
    Xbyak::Label done;
    out.NarrowReductions(std::max(vectors * vector_bytes, 32));
    out.L(again);
    out.lea(out.rax, out.ptr[kColumn + std::max(vectors * lanes, 1)]);
    out.cmp(out.rax, kColumns);
    out.ja(done, Encoder::T_NEAR);
    out.Encode(block);
    out.add(kColumn, vectors * lanes);
    if (vectors == copies.front().vectors) out.jmp(again, Encoder::T_NEAR);
    out.L(done);
  }
  out.FinishReductions();
}

}  // namespace

Assembly Assemble(LaneProgram program) {
  const auto sections = program.LiveSections();
  const auto& [before, body, after] = sections;
  const std::vector<Unrolled> copies =
      program.column_bytes != 0 ? UnrollColumns(program, body) : std::vector<Unrolled>();
  const size_t capacity =
      kMostSkeletonBytes + program.constants.size() * sizeof(LaneConstant) +
      (program.instructions.size() + program.pointers.size()) * kMostInstructionBytes;
  const auto memory = std::make_unique_for_overwrite<std::byte[]>(capacity);  // NOLINT(*-c-arrays)
  Encoder out(program, body, {memory.get(), capacity});
  const auto entry = static_cast<int64_t>(out.getSize());

  out.Enter();
  out.Encode(before);
  // Each row starts in the mode in which the row before it has ended.
  bool ends_flushing = false;
  for (const int value : body) {
    if (program.instructions[value].DependsOnMode())
      ends_flushing = program.instructions[value].flushes;
  }
  out.SetMode(ends_flushing);
  Xbyak::Label row;
  out.L(row);
  if (copies.empty()) {
    out.Encode(DepthFirst(program, body));
  } else {
    EncodeColumns(out, copies, program.vector_bytes, program.vector_bytes / program.column_bytes);
  }
  out.AdvancePointers();
  out.dec(kRowsLeft);
  out.jnz(row, Encoder::T_NEAR);
  out.L(out.after_rows);
  out.Encode(after);
  out.Leave();
  return {{memory.get(), memory.get() + out.getSize()}, entry, out.frame_bytes()};
}

}  // namespace oarlock::cpu::x86
