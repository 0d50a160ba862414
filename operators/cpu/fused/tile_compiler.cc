// Turning calls into a tile program.
#include <algorithm>
#include <map>
#include <numeric>
#include <tuple>
#include <unordered_map>

#include "framework/place.h"
#include "framework/registry.h"
#include "operators/cpu/tile_program.h"
#include "operators/cpu/tile_rules.h"
#include "operators/cpu/tile_steps.h"

namespace oarlock::cpu {
namespace {

// What a tile's temporaries and one step's streams may take of a 32 KB L1.
constexpr int64_t kTileBytes = 20 << 10;

// Rough times, measured on Zen 3 with AVX2.
constexpr double kStepNanoseconds = 4;
constexpr double kAxisNanoseconds = 8;  // To find a tile where the rows are not evenly spaced.
constexpr double kRowNanoseconds = 2.5;
constexpr double kElementNanoseconds = 0.06;
constexpr double kStreamNanosecondsPerByte = 0.02;
constexpr double kElementaryFactor = 6;
constexpr double kScalarFactor = 10;
constexpr double kSpillFactor = 1.5;

class TileCompiler {
 public:
  TileCompiler(std::span<const PrimitiveCall> calls, const TileShape& shape)
      : steps_(PairSteps(calls)), shape_(shape) {
    program_.rows = program_.period = shape.rows;
    for (const PrimitiveCall& call : calls)
      program_.flops += static_cast<double>(call.inputs[0].size());
    for (size_t i = 0; i < steps_.size(); ++i) {
      for (const Operand* input : steps_[i].inputs) last_reader_[input->buffer] = i;
    }
  }

  TileProgram Run() {
    for (size_t i = 0; i < steps_.size(); ++i) {
      const TileStep& step = steps_[i];
      step.call->def->Is(kReduction) ? AddReduction(*step.call) : AddElementwise(step);
      for (const int slot : std::exchange(staging_, {})) Release(slot);
      for (const Operand* input : step.inputs) {
        if (last_reader_[input->buffer] != i) continue;
        if (const auto slot = slot_of_.extract(input->buffer)) Release(slot.mapped());
      }
    }
    for (const TileStep& step : steps_) {
      for (auto [at, end] = streams_of_.equal_range(step.call->output.buffer); at != end; ++at)
        program_.streams[at->second].written = true;
    }
    SizeTiles();
    return std::move(program_);
  }

 private:
  // An operand of a step, with its width.
  struct Place : VectorStep::Operand {
    int64_t columns;
    DType dtype;
  };
  struct SlotUse {
    int pointer;
    int slot;
    int64_t offset;
  };

  int64_t Width(int64_t columns) const {
    return shape_.block_columns != 0 ? shape_.block_columns : columns;
  }

  int Acquire(int64_t row_bytes) {
    std::vector<int>& free = free_slots_[row_bytes];
    if (free.empty()) {
      slot_row_bytes_.push_back(row_bytes);
      return static_cast<int>(slot_row_bytes_.size()) - 1;
    }
    const int slot = free.back();
    free.pop_back();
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

  Place PlaceOf(const Operand& operand) {
    Table table =
        AsTable(operand.layout, shape_.rows).value();  // NOLINT(bugprone-unchecked-optional-access)
    const int64_t item = ItemSize(operand.dtype);
    Place place{{0, 0, table.column_stride}, Width(table.columns), operand.dtype};
    if (IsTemporary(operand) && operand.buffer != shape_.source) {
      place.row_stride = Width(operand.buffer_size / shape_.rows);
      const auto [entry, added] = slot_of_.try_emplace(operand.buffer);
      if (added) entry->second = Acquire(place.row_stride * item);
      place.pointer = SlotPointer(entry->second, table.rows.offset * item);
      return place;
    }
    if (table.rows.rank() > 0) place.row_stride = table.rows.strides.back();
    if (operand.buffer == shape_.source) place.row_stride = shape_.source_stride;
    TileProgram::Stream stream{0, operand.buffer, table.rows.offset * item, place.row_stride * item,
                               table.column_stride * item};
    if (table.rows.rank() > 1) {
      program_.period = std::gcd(program_.period, table.rows.shape.back());
      stream.rows = std::move(table.rows);
      for (int64_t& stride : stream.rows.strides) stride *= item;
    }
    const int known = pointers_;
    place.pointer = StreamPointer(std::move(stream));
    if (pointers_ > known && place.row_stride != 0) {
      const int64_t bytes = (place.column_stride == 0 ? 1 : place.columns) * item;
      row_nanoseconds_ += kStreamNanosecondsPerByte * static_cast<double>(bytes);
      widest_stream_ = std::max(widest_stream_, bytes);
      if (place.column_stride == 1 && operand.buffer != shape_.source) moving_.push_back(place);
    }
    return place;
  }

  // A dense temporary that lasts for the current call.
  Place Stage(const Place& like) {
    staging_.push_back(Acquire(like.columns * ItemSize(like.dtype)));
    return {{SlotPointer(staging_.back(), 0), like.columns, 1}, like.columns, like.dtype};
  }

  void AddCopy(const Place& to, const Place& from) {
    TryStep({"copy", to.dtype, to.dtype}, {to, from});
  }

  Place Densify(const Place& place) {
    const Place dense = Stage(place);
    AddCopy(dense, place);
    return dense;
  }

  void Append(const VectorStep& step, VectorFunction opening, double factor) {
    program_.steps.push_back(step);
    program_.opening_steps.push_back(step);
    program_.opening_steps.back().function = opening;
    if (!step.flat && step.columns < 8 && factor < kScalarFactor) factor *= kScalarFactor;
    row_nanoseconds_ += (step.flat ? 0 : kRowNanoseconds) +
                        kElementNanoseconds * factor * static_cast<double>(step.columns);
  }

  // `places` are the output and then the inputs. Fails if no function takes them as they lie.
  bool TryStep(VectorForm form, std::vector<Place> places) {
    VectorStep step;
    step.columns = places[0].columns;
    const bool copy = form.name == "copy";
    // A single column is a row of its own, lying on its side.
    const bool on_side = step.columns == 1 && shape_.rows > 1 &&
                         (copy || places[0].row_stride == 1) &&
                         std::all_of(places.begin(), places.end(), [&](const Place& place) {
                           return copy || place.row_stride == 0 || place.row_stride == 1;
                         });

    form.single = shape_.rows == 1 && step.columns == 1;
    step.flat = true;
    double factor = places.size() == 2 && IsFloat(form.input) && !copy ? kElementaryFactor : 1;
    for (size_t i = 0; i < places.size(); ++i) {
      Place& place = places[i];
      if (on_side) place.column_stride = place.row_stride;
      if (place.column_stride != 1 && (i == 0 || place.column_stride != 0)) {
        if (!copy) return false;
        factor = kScalarFactor;
      }
      if (i > 0 && place.column_stride == 0) form.broadcast |= 1U << (i - 1);
      step.flat &= place.row_stride == place.column_stride * step.columns;
      step.operands[i] = place;
    }
    step.ahead = step.operands[0];
    step.function = library_.find(form);
    if (step.function == nullptr) return false;
    if (IsFloat(form.output))
      fetchers_[{step.columns, form.output}].push_back(program_.steps.size());
    Append(step, step.function, factor);
    return true;
  }

  void AddElementwise(const TileStep& step) {
    std::vector<Place> places = {PlaceOf(step.call->output)};
    for (const Operand* input : step.inputs) places.push_back(PlaceOf(*input));
    if (TryStep(step.form, places)) return;

    const Place output = places[0];
    for (size_t i = 1; i < places.size(); ++i) {
      if (places[i].column_stride != 1 || output.columns == 1) places[i] = Densify(places[i]);
    }
    if (output.column_stride != 1) places[0] = Stage(output);
    TryStep(step.form, places);
    if (output.column_stride != 1) AddCopy(output, places[0]);
  }

  void AddReduction(const PrimitiveCall& call) {
    Place input = PlaceOf(call.inputs[0]);
    if (input.column_stride != 1) input = Densify(input);
    const auto find = [&](VectorForm::Fold fold) {
      return library_.find(
          {.name = call.def->name, .input = input.dtype, .output = input.dtype, .fold = fold});
    };
    const int64_t folded_rows = FoldedRows(call);
    if (folded_rows == 0) {
      const VectorFunction function = find(VectorForm::Fold::kRows);
      return Append({function, input.columns, false, {PlaceOf(call.output), input}}, function, 1);
    }
    program_.folded_rows = folded_rows;
    const VectorFunction fresh = find(VectorForm::Fold::kColumns);
    const int pointer = pointers_++;
    program_.accumulators.push_back(
        {pointer,
         call.output,
         input.columns * ItemSize(input.dtype),
         {fresh, input.columns, false, {{{0, 0, 1}, {1, input.columns, 1}}}}});
    Append({find(VectorForm::Fold::kIntoColumns), input.columns, false, {{{pointer, 0, 1}, input}}},
           fresh, 1);
  }

  // A step that first touches a stream waits for memory, while the others leave memory idle. So the
  // next tile of each stream is fetched by a step of its width, as long as there are steps.
  void FetchAhead() {
    for (const Place& stream : moving_) {
      std::vector<size_t>& steps = fetchers_[{stream.columns, stream.dtype}];
      const auto found = std::ranges::find_if(steps, [&](size_t index) {
        return !program_.steps[index].flat || stream.row_stride == stream.columns;
      });
      if (found == steps.end()) continue;
      for (VectorStep* step : {&program_.steps[*found], &program_.opening_steps[*found]}) {
        step->ahead = stream;
        step->ahead_offset = program_.tile_rows * stream.row_stride;
      }
      steps.erase(found);
    }
  }

  void SizeTiles() {
    const int64_t slots =
        std::accumulate(slot_row_bytes_.begin(), slot_row_bytes_.end(), int64_t{0});
    const int64_t row_bytes = std::max<int64_t>(slots + 2 * widest_stream_, 1);
    int64_t height =
        program_.steps.size() == 1 ? shape_.rows : std::max<int64_t>(kTileBytes / row_bytes, 1);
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
    if (program_.folded_rows == 0) program_.opening_steps.clear();

    const auto tiles = static_cast<double>(CeilDiv(shape_.rows, program_.tile_rows));
    const bool spills = program_.steps.size() > 1 && row_bytes > kTileBytes;
    double tile_nanoseconds = kStepNanoseconds * static_cast<double>(program_.steps.size());
    for (const TileProgram::Stream& stream : program_.streams)
      tile_nanoseconds += kStepNanoseconds + kAxisNanoseconds * stream.rows.rank();
    program_.nanoseconds = tiles * tile_nanoseconds + static_cast<double>(shape_.rows) *
                                                          row_nanoseconds_ *
                                                          (spills ? kSpillFactor : 1);
  }

  std::vector<TileStep> steps_;
  TileShape shape_;
  const VectorLibrary& library_ = ActiveLibrary();
  TileProgram program_;
  int pointers_ = 0;
  double row_nanoseconds_ = 0;
  int64_t widest_stream_ = 0;
  std::unordered_multimap<int, size_t> streams_of_;
  std::vector<Place> moving_;  // The streams whose rows are dense, and differ from tile to tile.
  std::map<std::pair<int64_t, DType>, std::vector<size_t>> fetchers_;  // Steps, by their output.

  // A slot is a piece of scratch that temporaries of one width take turns in.
  Ints slot_row_bytes_;
  std::map<int64_t, std::vector<int>> free_slots_;
  std::unordered_map<int, int> slot_of_;
  std::unordered_map<int, size_t> last_reader_;
  std::map<std::pair<int, int64_t>, int> slot_pointers_;
  std::vector<SlotUse> slot_uses_;
  std::vector<int> staging_;
};

}  // namespace

TileProgram CompileTiles(std::span<const PrimitiveCall> calls, const TileShape& shape) {
  return TileCompiler(calls, shape).Run();
}

TileProgram CompileTiles(std::span<const PrimitiveCall> calls, const Ints& row_choices) {
  // Long work in few rows cannot be shared out evenly.
  constexpr int64_t kRowsToShare = 16;
  const auto cost = [](const TileProgram& program) {
    const bool lumpy =
        program.nanoseconds > kWorthSplittingNanoseconds && program.rows < kRowsToShare;
    return program.nanoseconds * (lumpy ? 2 : 1);
  };
  TileProgram best;
  for (const int64_t rows : row_choices) {
    TileProgram program = CompileTiles(calls, TileShape{rows});
    if (best.rows == 0 || cost(program) < cost(best)) best = std::move(program);
  }
  return best;
}

}  // namespace oarlock::cpu
