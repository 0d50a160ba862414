// Compiles a group of calls into a tile program.
#include <algorithm>
#include <map>
#include <numeric>
#include <tuple>
#include <unordered_map>

#include "framework/place.h"
#include "framework/platform/float_mode.h"
#include "framework/program/bump_allocator.h"
#include "framework/program/frozen_costs.h"
#include "framework/program/scheduling_costs.h"
#include "framework/registry.h"
#include "operators/cpu/codegen/generated_steps.h"
#include "operators/cpu/fused/tile_program.h"
#include "operators/fusion/tile_rules.h"

namespace oarlock::cpu {
namespace {

// The part of a 32 KB L1 cache that a tile's temporaries and one step's streams may occupy.
constexpr int64_t kTileBytes = 20 << 10;
constexpr int64_t kFewestReducedRows = 4;

template <bool kFlushes>
void SetMode(const VectorStep&, std::byte* const*, int64_t, int64_t) {
  FloatMode::Write(FloatMode::Of(kFlushes));
}

// A program of precompiled steps. Its costs and its scratch are those of the final program too, so
// that no choice of the compiler depends on whether code can be generated.
struct Draft {
  TileProgram program;
  std::vector<StepMeaning> meanings;

  TileProgram Finish(std::span<const PrimitiveCall> calls) && {
    if (calls.front().jit) GenerateSteps(program, meanings, calls.front().isa);
    return std::move(program);
  }
};

class TileCompiler {
 public:
  TileCompiler(std::span<const PrimitiveCall> calls, const TileShape& shape)
      : calls_(calls),
        shape_(shape),
        starts_flushing_(shape.block_columns != 0 || calls.front().flushes),
        library_(LibraryFor(calls.front().isa)) {
    program_.rows = program_.period = shape.rows;
    program_.steps.reserve(calls.size());
    meanings_.reserve(calls.size());
    for (const PrimitiveCall& call : calls) {
      program_.flops += static_cast<double>(call.inputs[0].size());
      for (const Operand& input : call.inputs) last_reader_[input.buffer] = &call;
    }
  }

  Draft Run() {
    for (const PrimitiveCall& call : calls_) {
      Flush(call.flushes);
      call.def->Is(kReduction) ? AddReduction(call) : AddElementwise(call);
      for (const int slot : std::exchange(staging_, {})) Release(slot);
      for (const Operand& input : call.inputs) {
        if (last_reader_[input.buffer] != &call) continue;
        if (const auto slot = slot_of_.extract(input.buffer)) Release(slot.mapped());
      }
    }
    Flush(starts_flushing_);
    for (const PrimitiveCall& call : calls_) {
      for (auto [at, end] = streams_of_.equal_range(call.output().buffer); at != end; ++at)
        program_.streams[at->second].written = true;
    }
    SizeTiles();
    return {std::move(program_), std::move(meanings_)};
  }

 private:
  struct SlotUse {
    int pointer;
    int slot;
    int64_t offset;
  };

  int64_t Width(int64_t columns) const {
    return shape_.block_columns != 0 ? shape_.block_columns : columns;
  }

  void Flush(bool flushes) {
    if (std::exchange(flushing_, flushes) == flushes) return;
    program_.steps.push_back({.function = flushes ? SetMode<true> : SetMode<false>});
    meanings_.emplace_back();
  }

  int Acquire(int64_t row_bytes) {
    auto& free = free_slots_[row_bytes];
    if (free.empty()) {
      free.push_back(static_cast<int>(slot_row_bytes_.size()));
      slot_row_bytes_.push_back(row_bytes);
      slot_tensors_.push_back(0);
    }
    const int slot = free.back();
    free.pop_back();
    slot_tensors_[slot] = tensors_++;
    return slot;
  }

  void Release(int slot) { free_slots_[slot_row_bytes_[slot]].push_back(slot); }

  int SlotPointer(int slot, int64_t offset) {
    const auto [entry, added] = slot_pointers_.try_emplace({slot, offset}, pointers_);
    if (added) slot_uses_.push_back({pointers_++, slot, offset});
    return entry->second;
  }

  int StreamPointer(TileProgram::Stream stream) {
    const auto [first, last] = streams_of_.equal_range(stream.buffer);
    for (auto at = first; at != last; ++at) {
      const auto& old = program_.streams[at->second];
      if (std::tie(old.offset, old.row_stride, old.column_stride, old.rows) ==
          std::tie(stream.offset, stream.row_stride, stream.column_stride, stream.rows)) {
        return old.pointer;
      }
    }
    stream.pointer = pointers_++;
    streams_of_.emplace(stream.buffer, program_.streams.size());
    return program_.streams.emplace_back(std::move(stream)).pointer;
  }

  // StepOperand::tensor, for an operand that is not in scratch.
  int TensorOf(const Operand& operand) const {
    return operand.buffer == shape_.source ? -1 : -2 - operand.buffer;
  }

  StepOperand PlaceOf(const Operand& operand) {
    Table table =
        AsTable(operand.layout, shape_.rows).value();  // NOLINT(bugprone-unchecked-optional-access)
    const int64_t item_size = ItemSize(operand.dtype);
    StepOperand place{
        {0, 0, table.column_stride}, Width(table.columns), operand.dtype, TensorOf(operand)};
    if (IsTemporary(operand) && operand.buffer != shape_.source) {
      place.row_stride = Width(operand.buffer_size / shape_.rows);
      const auto [entry, added] = slot_of_.try_emplace(operand.buffer);
      if (added) entry->second = Acquire(place.row_stride * item_size);
      place.slot = entry->second;
      place.tensor = slot_tensors_[place.slot];
      place.pointer = SlotPointer(place.slot, table.rows.offset * item_size);
      return place;
    }
    if (table.rows.rank() > 0) place.row_stride = table.rows.strides.back();
    if (operand.buffer == shape_.source) place.row_stride = shape_.source_stride;
    TileProgram::Stream stream{0, operand.buffer, table.rows.offset * item_size,
                               place.row_stride * item_size, table.column_stride * item_size};
    if (table.rows.rank() > 1) {
      program_.period = std::gcd(program_.period, table.rows.shape.back());
      stream.rows = std::move(table.rows);
      for (int64_t& stride : stream.rows.strides) stride *= item_size;
    }
    const int known = pointers_;
    place.pointer = StreamPointer(std::move(stream));
    if (pointers_ > known && place.row_stride != 0) {
      const int64_t bytes = (place.column_stride == 0 ? 1 : place.columns) * item_size;
      row_nanoseconds_ += frozen::kStreamedByteNanoseconds * static_cast<double>(bytes);
      widest_stream_ = std::max(widest_stream_, bytes);
      if (place.column_stride == 1 && operand.buffer != shape_.source) moving_.push_back(place);
    }
    return place;
  }

  // Allocates a dense temporary that is released at the end of the current step.
  StepOperand NewStagingBuffer(const StepOperand& like) {
    const int slot = Acquire(like.columns * ItemSize(like.dtype));
    staging_.push_back(slot);
    return {{SlotPointer(slot, 0), like.columns, 1},
            like.columns,
            like.dtype,
            slot_tensors_[slot],
            slot};
  }

  void AddCopy(const StepOperand& to, const StepOperand& from) {
    TryStep({ElementwiseOp::kCopy, to.dtype, to.dtype}, {to, from});
  }

  StepOperand Densify(const StepOperand& place) {
    const StepOperand dense = NewStagingBuffer(place);
    AddCopy(dense, place);
    return dense;
  }

  void Append(const VectorStep& step, StepMeaning meaning, double factor) {
    meanings_.emplace_back(std::move(meaning)).flushes = flushing_;
    program_.steps.push_back(step);
    if (!step.flat && step.columns < 8 && factor < frozen::kStridedCopyFactor)
      factor *= frozen::kStridedCopyFactor;
    row_nanoseconds_ +=
        (step.flat ? 0 : frozen::kTileRowNanoseconds) +
        frozen::kTileElementNanoseconds * factor * static_cast<double>(step.columns);
  }

  // Appends a step whose `places` are the output and then the inputs. Returns false if no vector
  // function supports their strides.
  bool TryStep(VectorForm form, SmallVector<StepOperand, 4> places) {
    VectorStep step;
    step.columns = places[0].columns;
    const bool copy = form.op == ElementwiseOp::kCopy;
    // A step with a single column runs transposed, as one row, so that it vectorises across rows.
    const bool transposed =
        step.columns == 1 && shape_.rows > 1 && (copy || places[0].row_stride == 1) &&
        std::all_of(places.begin(), places.end(), [&](const StepOperand& place) {
          return copy || place.row_stride == 0 || place.row_stride == 1;
        });

    form.single = shape_.rows == 1 && step.columns == 1;
    step.flat = true;
    double factor =
        places.size() == 2 && IsFloat(form.input) && !copy ? frozen::kElementaryFunctionFactor : 1;
    for (size_t i = 0; i < places.size(); ++i) {
      StepOperand& place = places[i];
      if (transposed) place.column_stride = place.row_stride;
      if (place.column_stride != 1 && (i == 0 || place.column_stride != 0)) {
        if (!copy) return false;
        factor = frozen::kStridedCopyFactor;
      }
      if (i > 0 && place.column_stride == 0) form.broadcast |= 1U << (i - 1);
      step.flat &= place.row_stride == place.column_stride * step.columns;
      step.operands[i] = place;
    }
    step.ahead = step.operands[0];
    step.function = library_.find(form);
    if (step.function == nullptr) return false;
    if (IsFloat(form.output))
      prefetch_steps_[{step.columns, form.output}].push_back(program_.steps.size());
    Append(step, {form, places}, factor);
    return true;
  }

  void AddElementwise(const PrimitiveCall& call) {
    const VectorForm form = {*call.def->elementwise, call.inputs.back().dtype, call.output().dtype};
    SmallVector<StepOperand, 4> places = {PlaceOf(call.output())};
    for (const Operand& input : call.inputs) places.push_back(PlaceOf(input));
    if (TryStep(form, places)) return;

    const StepOperand output = places[0];
    for (size_t i = 1; i < places.size(); ++i) {
      if (places[i].column_stride != 1 || output.columns == 1) places[i] = Densify(places[i]);
    }
    if (output.column_stride != 1) places[0] = NewStagingBuffer(output);
    TryStep(form, places);
    if (output.column_stride != 1) AddCopy(output, places[0]);
  }

  void AddReduction(const PrimitiveCall& call) {
    StepOperand input = PlaceOf(call.inputs[0]);
    if (input.column_stride != 1) input = Densify(input);
    const auto form = [&](VectorForm::Reduce reduce) {
      return VectorForm{*call.def->elementwise, input.dtype, input.dtype, 0, false, reduce};
    };
    const int64_t reduced_rows = ReducedRows(call);
    if (reduced_rows == 0) {
      reduces_rows_ = true;
      const VectorForm of_rows = form(VectorForm::Reduce::kRows);
      const StepOperand output = PlaceOf(call.output());
      return Append({library_.find(of_rows), input.columns, false, {output, input}},
                    {of_rows, {output, input}}, 1);
    }
    program_.reduced_rows = reduced_rows;
    const StepOperand row = {
        {pointers_++, 0, 1}, input.columns, input.dtype, TensorOf(call.output())};
    const VectorStep finish = {library_.find(form(VectorForm::Reduce::kColumns)),
                               input.columns,
                               false,
                               {{{0, 0, 1}, {1, input.columns, 1}}}};
    program_.accumulators.push_back({row.pointer, call.output(),
                                     input.columns * ItemSize(input.dtype),
                                     NeutralElementOf(*call.def->elementwise), finish});
    const VectorForm into_row = form(VectorForm::Reduce::kIntoColumns);
    Append({library_.find(into_row), input.columns, false, {row, input}},
           {into_row, {row, row, input}}, 1);
  }

  // Software prefetching. The first step to touch a stream stalls on memory, while the other steps
  // leave memory idle. So each stream is assigned a step of the same width and type, which
  // prefetches the stream's next tile. A step serves one stream, so some streams may get none.
  void FetchAhead() {
    for (const StepOperand& stream : moving_) {
      auto& steps = prefetch_steps_[{stream.columns, stream.dtype}];
      const auto found = std::ranges::find_if(steps, [&](size_t index) {
        return !program_.steps[index].flat || stream.row_stride == stream.columns;
      });
      if (found == steps.end()) continue;
      program_.steps[*found].ahead = stream;
      program_.steps[*found].ahead_offset = program_.tile_rows * stream.row_stride;
      steps.erase(found);
    }
  }

  void SizeTiles() {
    const int64_t slots =
        std::accumulate(slot_row_bytes_.begin(), slot_row_bytes_.end(), int64_t{0});
    const int64_t row_bytes = std::max<int64_t>(slots + 2 * widest_stream_, 1);
    int64_t height =
        program_.steps.size() == 1 ? shape_.rows : std::max<int64_t>(kTileBytes / row_bytes, 1);
    // Steps on one number for each row wait for each other, which several rows hide.
    if (reduces_rows_ && row_bytes <= kTileBytes) height = std::max(height, kFewestReducedRows);
    if (height > 32) height -= height % 16;
    program_.tile_rows = std::min(height, program_.period);

    Ints offsets;
    for (const int64_t bytes : slot_row_bytes_) {
      offsets.push_back(program_.scratch_bytes);
      const int64_t size = bytes * program_.tile_rows;
      if (size >= kAlignment / 2) offsets.back() = RoundUp(offsets.back(), kAlignment);
      program_.scratch_bytes = offsets.back() + RoundUp(size, 8);
    }
    for (const SlotUse& use : slot_uses_)
      program_.temporaries.push_back({use.pointer, offsets[use.slot] + use.offset});
    if (program_.tile_rows < shape_.rows) FetchAhead();

    const auto tiles = static_cast<double>(CeilDiv(shape_.rows, program_.tile_rows));
    const bool spills = program_.steps.size() > 1 && row_bytes > kTileBytes;
    double tile_nanoseconds =
        frozen::kTileStepNanoseconds * static_cast<double>(program_.steps.size());
    for (const TileProgram::Stream& stream : program_.streams)
      tile_nanoseconds +=
          frozen::kTileStepNanoseconds + frozen::kTileAxisNanoseconds * stream.rows.rank();
    program_.nanoseconds = tiles * tile_nanoseconds + static_cast<double>(shape_.rows) *
                                                          row_nanoseconds_ *
                                                          (spills ? frozen::kSpillFactor : 1);
  }

  BumpAllocator allocator_;
  std::span<const PrimitiveCall> calls_;
  TileShape shape_;
  // A program starts and ends in the floating-point mode of its instruction's first call. For an
  // epilogue that call is the product, which flushes denormals.
  bool starts_flushing_;
  bool flushing_ = starts_flushing_;
  const VectorLibrary& library_;
  TileProgram program_;
  std::vector<StepMeaning> meanings_;
  bool reduces_rows_ = false;
  int pointers_ = 0;
  int tensors_ = 0;
  double row_nanoseconds_ = 0;
  int64_t widest_stream_ = 0;
  std::pmr::unordered_multimap<int, size_t> streams_of_{&allocator_};
  std::pmr::vector<StepOperand> moving_{
      &allocator_};  // The streams whose rows are dense, and differ from tile to tile.
  // The steps that can prefetch a stream, by the width and type of their output.
  std::pmr::map<std::pair<int64_t, DType>, SmallVector<size_t, 4>> prefetch_steps_{&allocator_};

  // A slot is a region of scratch. Temporaries of the same row size reuse it one after another.
  Ints slot_row_bytes_;
  SmallVector<int, 8> slot_tensors_;  // What each holds now; see StepOperand.
  std::pmr::map<int64_t, SmallVector<int, 4>> free_slots_{&allocator_};
  std::pmr::unordered_map<int, int> slot_of_{&allocator_};
  std::pmr::unordered_map<int, const PrimitiveCall*> last_reader_{&allocator_};
  std::pmr::map<std::pair<int, int64_t>, int> slot_pointers_{&allocator_};
  std::pmr::vector<SlotUse> slot_uses_{&allocator_};
  SmallVector<int, 4> staging_;
};

}  // namespace

TileProgram CompileTiles(std::span<const PrimitiveCall> calls, const TileShape& shape) {
  return TileCompiler(calls, shape).Run().Finish(calls);
}

TileProgram CompileTiles(std::span<const PrimitiveCall> calls, const Ints& row_choices) {
  // A long-running program with fewer rows than this cannot be split evenly among threads.
  constexpr int64_t kRowsToShare = 16;
  const auto cost = [](const TileProgram& program) {
    const bool unbalanced =
        program.nanoseconds > scheduling::kWorthSplittingNanoseconds && program.rows < kRowsToShare;
    return program.nanoseconds * (unbalanced ? 2 : 1);
  };
  Draft best;
  for (const int64_t rows : row_choices) {
    Draft draft = TileCompiler(calls, TileShape{rows}).Run();
    if (best.program.rows == 0 || cost(draft.program) < cost(best.program)) best = std::move(draft);
  }
  return std::move(best).Finish(calls);
}

}  // namespace oarlock::cpu
