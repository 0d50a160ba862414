#include "operators/cpu/codegen/machine_code.h"

#include <algorithm>
#include <utility>

#include "framework/platform/executable_memory.h"
#include "operators/cpu/codegen/x86/assembler.h"
#include "operators/cpu/simd/vector_library.h"

namespace oarlock::cpu {

int GeneratedVectorBytes(Isa isa) {
  if (isa == Isa::kReference || !MayExecuteMemory()) return 0;
  const std::string_view name = LibraryFor(isa).isa;
  return name == "avx512" ? 64 : name == "avx2" ? 32 : 0;
}

#if defined(__x86_64__)
std::shared_ptr<const MachineCode> MachineCode::From(LaneProgram program, std::string_view name) {
  // The frame is on the stack.
  constexpr int64_t kMostFrameBytes = 192 << 10;
  // An instruction has room for 32 bits of an offset.
  constexpr int64_t kFarthestOffset = 1 << 30;

  const auto is_far = [](const LaneInstruction& instruction) {
    return std::max(std::abs(instruction.immediate), std::abs(instruction.scale)) > kFarthestOffset;
  };
  if (std::ranges::any_of(program.instructions, is_far)) return nullptr;
  const x86::Assembly assembly = x86::Assemble(std::move(program));
  if (assembly.frame_bytes > kMostFrameBytes) return nullptr;
  auto code = std::make_shared<MachineCode>();
  code->memory_ = MapExecutable(assembly.bytes, name);
  code->bytes_ = std::ssize(assembly.bytes);
  code->entry_ = assembly.entry;
  code->frame_bytes_ = assembly.frame_bytes;
  return code->memory_ != nullptr ? code : nullptr;
}
#else
std::shared_ptr<const MachineCode> MachineCode::From(LaneProgram, std::string_view) {
  return nullptr;  // There is no assembler, so the precompiled steps run.
}
#endif

int64_t MachineCode::Run(Slot* table, int64_t rows, int64_t columns) const {
  table[LaneProgram::kFrame].address =
      static_cast<std::byte*>(__builtin_alloca_with_align(frame_bytes_, 8 * kAlignment));
  const auto function = reinterpret_cast<int64_t (*)(Slot*, int64_t, int64_t)>(
      const_cast<std::byte*>(memory_.get()) + entry_);
  return rows - function(table, rows, columns);
}

}  // namespace oarlock::cpu
