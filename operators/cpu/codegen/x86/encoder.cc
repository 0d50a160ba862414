#include "operators/cpu/codegen/x86/encoder.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

namespace oarlock::cpu::x86 {
namespace {

// MXCSR as in FloatMode, but with the exceptions' flags raised. Raising one again is slow.
constexpr std::array<uint32_t, 2> kModeBits = {0x1FBF, 0x9FFF};

bool HasCalls(const LaneProgram& program) {
  return std::ranges::count(program.instructions, LaneOp::kCall, &LaneInstruction::op) > 0;
}

std::vector<LaneInstruction> ReductionsIn(const LaneProgram& program, std::span<const int> body) {
  std::vector<LaneInstruction> reductions;
  for (const int value : body) {
    if (program.instructions[value].op == LaneOp::kReduce)
      reductions.push_back(program.instructions[value]);
  }
  return reductions;
}

}  // namespace

// A call would overwrite the registers of variables and pointers, so with calls they have none.
Encoder::Encoder(const LaneProgram& program, std::span<const int> body, std::span<std::byte> memory)
    : CodeGenerator(memory.size(), memory.data()),
      program_(program),
      avx512_(program.vector_bytes == 64),
      calls_(HasCalls(program)),
      reductions_(ReductionsIn(program, body)),
      pinned_(!reductions_.empty() ? static_cast<int>(reductions_.size()) * (avx512_ ? 2 : 4)
              : calls_             ? 0
                                   : std::min(program.variables, avx512_ ? 8 : 4)),
      spare_((avx512_ ? 31 : 15) - pinned_),
      registers_(*this, program, spare_),
      variables_(program.variables),
      pointers_(program.pointers.size()),
      last_count_(registers_.NewSlot()),
      last_mask_(registers_.NewSlot()) {
  for (int i = 0; i < program.variables; ++i)
    variables_[i] = i < pinned_ ? Variable{spare_ + 1 + i} : Variable{.slot = registers_.NewSlot()};
  for (const int value : body) {
    for (const int input : program.instructions[value].inputs) {
      if (input != kNoValue && program.instructions[input].section == Section::kBefore)
        registers_.Keep(input);
    }
  }
  AssignPointerRegisters(body);

  for (int word = 0; word < 16; ++word) dd(word < 8 ? ~0U : 0);
  for (const uint32_t bits : kModeBits) dd(bits);
  dq(0x0101010101010101);
  for (int word = 4; word < 16; ++word) dd(word < 8 ? 0 : 0x0C080400);
  L(constants_);
  for (const LaneConstant& constant : program.constants) {
    for (const uint32_t word : constant) dd(word);
  }
}

void Encoder::AssignPointerRegisters(std::span<const int> body) {
  pointers_[LaneProgram::kFrame] = kFrameBase;
  std::vector<int> uses(pointers_.size());
  for (const int value : body) ++uses[program_.instructions[value].pointer];
  uses[LaneProgram::kFrame] = 0;
  for (const Xbyak::Reg64& reg : {rdx, rsi, rdi, r8, r9, r10, r11}) {
    const auto most = std::ranges::max_element(uses);
    if (!calls_ && std::exchange(*most, 0) > 0) pointers_[most - uses.begin()] = reg;
  }
}

void Encoder::Enter() {
  // rax only aligns the stack.
  for (const Xbyak::Reg64& reg : {rbx, rbp, r12, r13, r14, r15, rax}) push(reg);
  mov(kTableBase, rdi);
  mov(kRowsLeft, rsi);
  mov(kColumns, rdx);
  lea(kConstantsBase, ptr[rip + constants_]);
  for (size_t i = 0; i < pointers_.size(); ++i) {
    if (const auto& reg = pointers_[i]) mov(*reg, ptr[kTableBase + 8 * i]);
  }
  if (program_.column_bytes == 0) return;
  mov(rcx, kColumns);
  and_(ecx, program_.vector_bytes / program_.column_bytes - 1);
  if (avx512_) {
    mov(eax, -1);
    bzhi(eax, eax, ecx);
    kmovw(k2, eax);
  } else {
    mov(ptr[kFrameBase + last_count_], rcx);
    neg(rcx);
    vmovups(ymm0, ptr[kConstantsBase + rcx * program_.column_bytes + kEndOfOnes]);
    vmovaps(ptr[kFrameBase + last_mask_], ymm0);
  }
}

void Encoder::Leave() {
  mov(rax, kRowsLeft);
  vzeroupper();
  for (const Xbyak::Reg64& reg : {rcx, r15, r14, r13, r12, rbp, rbx}) pop(reg);
  ret();
}

void Encoder::SetMode(bool flushes) {
  if (std::exchange(flushing_, flushes) != flushes)
    vldmxcsr(ptr[kConstantsBase + kModes + (flushes ? 4 : 0)]);
}

void Encoder::AdvancePointers() {
  for (size_t i = 0; i < pointers_.size(); ++i) {
    if (program_.pointers[i] != PointerKind::kMoving) continue;
    const Xbyak::Address stride = ptr[kTableBase + 8 * (pointers_.size() + i)];
    if (const auto& reg = pointers_[i]) {
      add(*reg, stride);
    } else {
      mov(rax, stride);
      add(ptr[kTableBase + 8 * i], rax);
    }
  }
}

void Encoder::Encode(std::span<const int> block) {
  registers_.StartBlock(block);
  for (const int value : block) {
    const LaneInstruction& instruction = program_.instructions[value];
    if (instruction.DependsOnMode()) SetMode(instruction.flushes);
    registers_.Begin(value);
    Encode(value, instruction);
    registers_.End();
  }
}

void Encoder::Encode(int value, const LaneInstruction& in) {
  using enum LaneOp;
  switch (in.op) {
    case kConstant:
      return;
    case kLoad:
    case kBroadcast:
      return in.bools || in.narrow ? LoadBytes(in) : Load(in);
    case kStore:
      return in.bools || in.narrow ? StoreBytes(in) : Store(in);
    case kGet:
      return Get(value, in);
    case kSet:
      return Set(in);
    case kSqrt:
    case kFloor:
    case kShiftLeft:
    case kShiftRight:
      return Unary(in);
    case kMultiply:
      return IsFloat(in.dtype) ? Binary(in) : MultiplyIntegers(in);
    case kAdd:
    case kSubtract:
    case kDivide:
    case kMinimum:
    case kMaximum:
    case kAnd:
    case kAndNot:
    case kOr:
    case kXor:
      return Binary(in);
    case kMulAdd:
    case kNegMulAdd:
      return MultiplyAdd(in);
    case kEqual:
    case kLess:
    case kLessEqual:
      return Compare(in);
    case kConvert:
      return Convert(in);
    case kReduce:
      return Reduce(in);
    case kSelect:
      return Select(in);
    case kPermute:
      return Permute(in);
    case kSpread: {
      const Xbyak::RegExp from = registers_.InMemory(in.inputs[0]);
      return Broadcast(registers_.Result(in.bytes), from + in.immediate * in.element_bytes(),
                       in.element_bytes());
    }
    case kGuard: {
      const Xbyak::Ymm mask = registers_.InRegister(in.inputs[0], in.bytes);
      if (avx512_) vptestmd(k1, mask, mask);
      avx512_ ? kortestw(k1, k1) : vptest(mask, mask);
      return jnz(after_rows, T_NEAR);
    }
    case kCall:
      registers_.SpillAll();
      vzeroupper();
      mov(rdi, kTableBase);
      mov(esi, in.immediate);
      mov(rax, reinterpret_cast<uint64_t>(program_.callee));
      call(rax);
      test(al, al);
      return jz(after_rows, T_NEAR);
  }
}

}  // namespace oarlock::cpu::x86
