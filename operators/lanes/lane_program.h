// A lane program: straight-line code on vectors, in single-assignment form, inside a fixed frame of
// loops. It is all that the assembler knows.
//
//   before
//   for each row:
//     body, once or for each vector of the row's columns
//     add its stride to each moving pointer
//   after
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <unordered_map>
#include <vector>

#include "framework/dtype.h"

namespace oarlock {

// A mask is a vector whose lanes have all bits set or none.
enum class LaneOp : uint8_t {
  kConstant,   // The constant with the index `immediate`.
  kLoad,       // `count` elements, and zeros in the other lanes.
  kBroadcast,  // One element in every lane.
  kStore,      // The first `count` lanes of the input.
  // Read and write the variable `immediate`, which keeps its value from row to row. A section's
  // reads come before its writes.
  kGet,
  kSet,
  // From here to kReduce, ops on floats depend on the floating-point mode.
  kAdd,
  kSubtract,
  kMultiply,  // For int64, of the first lane only.
  kDivide,
  kSqrt,
  kFloor,
  kMinimum,  // This and kMaximum give their second input for a tie or a NaN.
  kMaximum,
  kMulAdd,
  kNegMulAdd,
  kEqual,
  kLess,
  kLessEqual,  // Not for integers.
  kConvert,    // From the type `immediate`. To or from int64, of the first lane only.
  // Only with columns. Combines the input over a row by the op `immediate`, in the order of
  // cpu/simd/reduce-inl.h, and stores the result at the pointer when the row ends. Its second input
  // is the op's neutral element, as a constant.
  kReduce,
  kAnd,
  kAndNot,  // It inverts the first input.
  kOr,
  kXor,
  kSelect,  // (mask, if set, if clear)
  kShiftLeft,
  kShiftRight,
  kPermute,  // The 32-bit words of the first input that the second names.
  kSpread,   // The lane `immediate` in every lane, by way of memory.
  kGuard,    // If any lane of the mask is set, leaves the rows for the section after them.
  kCall,     // Calls LaneProgram::callee with `immediate`, and leaves the rows if it returns false.
};

enum class Section : uint8_t { kBefore, kBody, kAfter };

// A value is the index of the instruction that computes it.
inline constexpr int kNoValue = -1;

struct LaneInstruction {
  LaneOp op;
  DType dtype;  // Of the lanes. For masks and bitwise ops, only its size matters.
  int bytes;    // The vector's size: 16, 32 or 64.
  std::array<int, 3> inputs = {kNoValue, kNoValue, kNoValue};
  int64_t immediate = 0;
  // A load or a store is `immediate` bytes past its pointer. A load may have an input, whose first
  // lane then adds `scale` bytes for each unit.
  int pointer = 0;
  int count = 0;
  int64_t scale = 0;
  bool bools = false;  // The elements are bools in memory, and the lanes are masks.
  // uint8 or int8, if the elements have that type in memory. The lanes are then int32, and a store
  // keeps their low bits.
  std::optional<DType> narrow = {};
  bool flushes = false;
  Section section = Section::kBody;

  bool DependsOnMode() const {
    return op == LaneOp::kCall || op == LaneOp::kConvert || op == LaneOp::kReduce ||
           (op >= LaneOp::kAdd && op < LaneOp::kConvert && IsFloat(dtype));
  }
  bool HasEffect() const {
    return op == LaneOp::kStore || op == LaneOp::kSet || op == LaneOp::kGuard ||
           op == LaneOp::kReduce || op == LaneOp::kCall;
  }
  bool AccessesMemory() const { return op >= LaneOp::kLoad && op <= LaneOp::kStore; }
  int64_t element_bytes() const { return bools || narrow ? 1 : ItemSize(dtype); }
  bool operator==(const LaneInstruction&) const = default;
};

enum class PointerKind : uint8_t {
  kFixed,   // To memory that the program writes.
  kOuter,   // To memory that does not change, so that loads from it move before the rows.
  kMoving,  // It advances after each row.
};

using LaneConstant = std::array<uint32_t, 16>;

struct LaneProgram {
  // Pointer 0 is to the frame, whose first `frame_bytes` are the program's own.
  static constexpr int kFrame = 0;
  // The partial results of more would not fit in AVX2's registers.
  static constexpr int kMostReductions = 2;

  int vector_bytes = 0;  // 64 for AVX-512, and 32 for AVX2.
  // If set, the body runs for each vector of columns, and its loads and stores move along with it.
  // All its lanes must then have this size.
  int column_bytes = 0;
  std::vector<LaneInstruction> instructions;
  std::vector<LaneConstant> constants;
  std::vector<PointerKind> pointers = {PointerKind::kFixed};
  int variables = 0;
  int64_t frame_bytes = 0;
  // It gets the table of the pointers as they are in the current row.
  bool (*callee)(std::byte* const* pointers, int64_t immediate) = nullptr;

  // The instructions that some effect depends on, in order, for each section. Constants are in
  // none.
  std::array<std::vector<int>, 3> LiveSections() const;
};

// Appends instructions. It reuses equal ones, and moves those that only rearrange unchanging data
// before the rows.
class LaneBuilder {
 public:
  explicit LaneBuilder(int vector_bytes) { program.vector_bytes = vector_bytes; }

  int Add(LaneInstruction instruction);
  int Constant(const LaneConstant& words, int bytes);
  // A constant with these bits in every lane.
  int Uniform(DType dtype, uint64_t bits, int bytes);
  int AddPointer(PointerKind kind);
  // Reserves memory in the frame, and returns its offset.
  int64_t Reserve(int64_t bytes);

  LaneProgram program;
  Section section = Section::kBody;
  bool flushes = false;

 private:
  struct Hash {
    size_t operator()(const LaneInstruction& instruction) const;
  };

  bool IsInvariant(const LaneInstruction& instruction) const;

  std::unordered_map<LaneInstruction, int, Hash> values_;
  std::map<LaneConstant, int> constants_;
};

}  // namespace oarlock
