#include "executor/runtime/nested/history.h"

#include <algorithm>
#include <utility>

#include "framework/run_store.h"

namespace oarlock {
namespace {

// A smaller state is quicker to copy than to log.
constexpr int64_t kLeastLoggedBytes = 1024;

Tensor CopyOfState(const TensorType& type, const std::byte* state, const RunContext& context) {
  Tensor copy = Tensor::Share(type, context.Allocate(type.Bytes()));
  if (type.Bytes() > 0) context.Copy(copy.data(), state, type.Bytes());
  return copy;
}

bool IsStackLength(const Tensor& second) { return second && second.dtype() == DType::kInt64; }
int64_t IterationsOf(const Tensor& second) {
  return IsStackLength(second) ? second.At<int64_t>(0) : 1;
}

// The row keeps the stack alive.
Tensor RowOfStack(const Tensor& stack, int64_t row) {
  const TensorType type = {stack.dtype(), stack.shape().Sub(1, stack.type().rank())};
  return Tensor::Share(type, {stack.data() + row * type.Bytes(), [stack](std::byte*) {}});
}

}  // namespace

bool UpdatesOnlyRows(const BlockPlan& body, size_t state) {
  const int slot = body.param_slots[state];
  if (body.slots[slot]->Bytes() < kLeastLoggedBytes) return false;
  return std::ranges::all_of(body.instructions, [&](const Instruction& instruction) {
    const auto& addresses = instruction.addresses;
    const auto outputs = addresses.begin() + static_cast<int64_t>(instruction.reads);
    const auto written = std::ranges::find(outputs, addresses.end(), slot, &Address::slot);
    const auto read = std::ranges::find(addresses.begin(), outputs, slot, &Address::slot);
    return written == addresses.end() ||
           (instruction.kernel->needs().updates_rows && read != outputs);
  });
}

void HistoryWriter::Append(const TensorType& type, const std::byte* state, bool by_rows,
                           const RunContext& context) {
  const size_t index = next_state_++;
  last_watched_.resize(std::max(last_watched_.size(), next_state_));
  if (by_rows && context.run.stream == nullptr) {
    last_watched_[index] = watched_.emplace_back(Watched{entries_.size(), state, type});
    undo_.Watch(state);
    entries_.emplace_back();
  } else {
    CopyLastValue(index, context);
    entries_.push_back(CopyOfState(type, state, context));
  }
  entries_.emplace_back();
}

void HistoryWriter::CopyLastValue(size_t state, const RunContext& context) {
  if (const std::optional<Watched> last = std::exchange(last_watched_[state], std::nullopt))
    entries_[last->entry] = CopyOfState(last->type, last->address, context);
}

void HistoryWriter::EndIteration() {
  for (const Watched& watched : watched_) {
    const std::vector<std::byte> record = undo_.Take(watched.address);
    Tensor& entry = entries_[watched.entry + 1] = Tensor({DType::kUInt8, {std::ssize(record)}});
    std::ranges::copy(record, entry.data());
  }
  watched_.clear();
  next_state_ = 0;
}

void HistoryWriter::AppendStacks(std::vector<Tensor> stacks, int64_t iterations) {
  const Tensor length = Tensor::Scalar(DType::kInt64, iterations);
  for (Tensor& stack : stacks) {
    entries_.push_back(std::move(stack));
    entries_.push_back(length);
  }
}

void HistoryWriter::Finish(std::byte* key, const RunContext& context) {
  for (size_t state = 0; state < last_watched_.size(); ++state) CopyLastValue(state, context);
  const int64_t number = context.store->NewKey();
  context.store->Put(number, std::move(entries_));
  context.Write(key, &number, sizeof(number));
}

HistoryReader::HistoryReader(const std::byte* key, size_t states, const Op& op,
                             const RunContext& context)
    : op_(op), entries_(context.store->Get(context.ReadScalar<int64_t>(key))), states_(states) {
  if (entries_.size() % (2 * states) != 0) throw ForeignHistory(op_);
  for (size_t i = 1; i < entries_.size(); i += 2 * states) iteration_ += IterationsOf(entries_[i]);
}

bool HistoryReader::GoBack() {
  if (--iteration_ < 0) return false;
  const size_t group = 2 * states_.size();
  if (--row_ < 0) {
    if (std::exchange(started_, true)) entries_ = entries_.first(entries_.size() - group);
    row_ = IterationsOf(entries_.last(group)[1]) - 1;
  }
  const auto entries = entries_.last(group);
  for (size_t i = 0; i < states_.size(); ++i) {
    const Tensor& whole = entries[2 * i];
    const Tensor& record = entries[2 * i + 1];
    if (IterationsOf(record) <= row_) throw ForeignHistory(op_);
    if (IsStackLength(record)) {
      if (!whole || whole.type().rank() == 0 || whole.shape()[0] <= row_) throw ForeignHistory(op_);
      states_[i] = RowOfStack(whole, row_);
      continue;
    }
    // Another gradient may read the same history, so the rows are undone in a copy.
    if (whole) states_[i] = record ? whole.Clone() : whole;
    if (!states_[i] || (record && !UndoLog::Undo(record.bytes(), states_[i].bytes())))
      throw ForeignHistory(op_);
  }
  return true;
}

}  // namespace oarlock
