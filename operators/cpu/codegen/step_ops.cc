// The lane forms of the primitives. One that returns false has written nothing.
#include <algorithm>
#include <array>

#include "framework/program/frozen_costs.h"
#include "framework/registry.h"
#include "operators/cpu/codegen/step_writer.h"
#include "operators/cpu/product/product_kernel.h"
#include "operators/cpu/simd/vector_library.h"
#include "operators/fusion/tile_rules.h"

namespace oarlock::cpu {

void StepWriter::Elementwise(std::span<const SmallLoop::Call* const> calls) {
  const SmallLoop::Call& first = *calls.front();
  const ElementwiseOp op = first.def->elementwise.value_or(ElementwiseOp::kCopy);
  std::vector<Elements> inputs(first.inputs.size());
  for (const SmallLoop::Call* call : calls) {
    for (size_t i = 0; i < inputs.size(); ++i)
      std::ranges::copy(Read(call->inputs[i]), std::back_inserter(inputs[i]));
  }
  if (op == ElementwiseOp::kCopy) return Define(first.output(), inputs[0]);

  const DType from = first.inputs.back().dtype;
  const DType to = first.output().dtype;
  const DType lanes = TypeOf(from != DType::kBool ? from : to, inputs[0]).lanes;
  SmallVector<LaneType, 3> types;
  for (const Operand& input : first.inputs) types.push_back({lanes, input.dtype == DType::kBool});
  const Shape shape = calls.size() == 1 ? first.output().shape() : Shape{std::ssize(inputs[0])};
  const Elements results = Map(inputs, types, packer_.Cut(shape, lanes), lanes,
                               [&](const LaneWriter& writer, std::span<const int> vectors) {
                                 return first.only_flushes ? TraceFlush(writer, vectors[0])
                                                           : Trace(writer, op, from, to, vectors);
                               });
  int64_t done = 0;
  for (const SmallLoop::Call* call : calls) {
    Define(call->output(), std::span(results).subspan(done));
    done += call->output().size();
  }
}

// Conversions between floats, and the ops on int64 that AVX2 has only for one element.
bool StepWriter::ChangeLanes(const PrimitiveCall& call, ElementwiseOp op) {
  const DType from = call.inputs[0].dtype;
  const DType to = call.output().dtype;
  const auto is_taken = [](DType dtype) { return IsFloat(dtype) || dtype == DType::kInt64; };
  const bool converts = op == ElementwiseOp::kCast && from != to;
  if (!is_taken(from) || !is_taken(to) || !(converts || op == ElementwiseOp::kMultiply))
    return false;
  const bool on_floats = IsFloat(from) && IsFloat(to);
  const int most = on_floats ? packer_.LanesOf(DType::kFloat64) : 1;
  const Elements a = Read(call.inputs.front());
  const Elements b = Read(call.inputs.back());
  Elements results;
  for (int begin = 0; begin < std::ssize(a); begin += most) {
    const int count = std::min(most, static_cast<int>(a.size()) - begin);
    const auto pack = [&](const Elements& x) {
      return packer_.Pack(std::span(x).subspan(begin, count), {from}, on_floats);
    };
    const int bytes = packer_.WriterFor(DType::kFloat64, count).bytes;
    const int value =
        converts ? builder_.Add({LaneOp::kConvert,
                                 to,
                                 bytes,
                                 {pack(a), kNoValue, kNoValue},
                                 static_cast<int64_t>(from)})
                 : builder_.Add({LaneOp::kMultiply, to, bytes, {pack(a), pack(b), kNoValue}});
    packer_.Unpack(value, to, count, results, /*padded=*/false);
  }
  Define(call.output(), results);
  return true;
}

// The order is that of simd/reduce-inl.h.
bool StepWriter::Reduce(const PrimitiveCall& call, ElementwiseOp op) {
  const DType dtype = call.output().dtype;
  const Shape& shape = call.inputs[0].shape();
  const int end = static_cast<int>(call.attrs.Int("end"));
  const int64_t length = shape.Count(static_cast<int>(call.attrs.Int("begin")), end);
  const int64_t inner = shape.Count(end, shape.rank());
  const bool as_rows = ReducedRows(call) == 0;
  // The kernel starts from a neutral element, which would flush a single term.
  if (!IsFloat(dtype) || RowChoices(call).empty() || (length == 1 && call.flushes) ||
      (as_rows ? length > frozen::kLongestRowPiece : BlocksOf(length) > 1))
    return false;

  // Of each run of `period` elements, takes `count` from `begin` on.
  const auto columns = [](const Elements& from, int64_t period, int64_t begin, int64_t count) {
    Elements taken;
    for (auto row = from.begin(); row != from.end(); row += period)
      taken.insert(taken.end(), row + begin, row + begin + count);
    return taken;
  };
  const auto combine = [&](Elements a, Elements b, int64_t width) {
    const std::vector<Chunk> chunks = packer_.Cut({std::ssize(a) / width, width}, dtype);
    return Map(std::array{std::move(a), std::move(b)}, std::array<LaneType, 2>{{{dtype}, {dtype}}},
               chunks, dtype, [&](const LaneWriter& writer, std::span<const int> vectors) {
                 return Trace(writer, op, dtype, dtype, vectors);
               });
  };
  const Elements input = Read(call.inputs[0]);
  const int64_t period = length * inner;
  const int64_t count = std::ssize(input) / period;
  // Each of `count` runs of `partial` has `filled` lanes. The others would be neutral.
  Elements partial;
  int64_t filled = 0;
  const auto take = [&](const Elements& more) {
    const int64_t width = std::ssize(more) / count;
    const int64_t shared = std::min(width, filled);
    const Elements& longer = width > filled ? more : partial;
    const Elements combined = shared == 0 ? Elements()
                                          : combine(columns(partial, filled, 0, shared),
                                                    columns(more, width, 0, shared), shared);
    filled = std::max(width, filled);
    Elements next = longer;
    for (int64_t i = 0; i < std::ssize(combined); ++i)
      next[i / shared * filled + i % shared] = combined[i];
    partial = std::move(next);
  };
  const auto narrow_to = [&](int64_t width) {
    if (filled <= width) return;
    const Elements upper = columns(partial, filled, width, filled - width);
    partial = columns(partial, std::exchange(filled, width), 0, width);
    take(upper);
  };
  const int64_t whole = as_rows ? frozen::kVirtualLaneBytes / ItemSize(dtype) : inner;
  int64_t done = 0;
  for (int64_t width = whole; width >= inner; width /= 2) {
    narrow_to(width);
    const bool takes_rest = as_rows && width == whole / 4;
    while (done + width <= period || (takes_rest && done < period)) {
      const int64_t taken = std::min(width, period - done);
      take(columns(input, period, std::exchange(done, done + taken), taken));
    }
  }
  Define(call.output(), partial);
  return true;
}

// Each element is one chain of fused multiply-adds from zero, as in the product's kernel.
bool StepWriter::Multiply(const SmallLoop::Call& call) {
  // This many chains take turns, which hides their latency and leaves registers for the operands.
  const size_t together = builder_.program.vector_bytes == 64 ? 16 : 8;
  const Operand& c = call.output();
  const int rank = c.layout.rank();
  const int64_t rows = c.shape()[rank - 2];
  const int64_t columns = c.shape().back();
  const int64_t depth = call.inputs[0].shape().back();
  if (!IsFloat(c.dtype) || !IsTunedProduct(call) || depth > frozen::kProductDepth) return false;
  const ProductFunctions packing = LibraryFor(call.isa).product(c.dtype);
  const std::array batches = {call.inputs[0].layout.Collapse(0, call.inputs[0].layout.rank() - 2),
                              call.inputs[1].layout.Collapse(0, call.inputs[1].layout.rank() - 2)};
  const auto factor = [&](int side, int64_t index, int64_t k) {
    const Operand& x = call.inputs[side];
    const int64_t column = index % columns;
    if (side == 1 && call.packed) {
      return At(x, column / packing.lanes * packing.PanelStride(depth) + k * packing.lanes +
                       column % packing.lanes);
    }
    const int64_t* const strides = x.layout.strides.end() - 2;
    return At(x, x.layout.offset + batches[side].Locate(index / columns / rows) +
                     (side == 0 ? index / columns % rows * strides[0] + k * strides[1]
                                : k * strides[0] + column * strides[1]));
  };

  const std::vector<Chunk> chunks = packer_.Cut(c.shape(), c.dtype);
  Elements results;
  for (size_t first = 0; first < chunks.size(); first += together) {
    const auto block = std::span(chunks).subspan(first, std::min(together, chunks.size() - first));
    std::vector<int> sums(block.size());
    for (int64_t k = 0; k < depth; ++k) {
      for (size_t i = 0; i < block.size(); ++i) {
        const LaneWriter writer = packer_.WriterFor(c.dtype, block[i].count);
        std::array<int, 2> factors{};
        for (const int side : {0, 1}) {
          SmallVector<Element, 16> elements;
          for (int lane = 0; lane < block[i].count; ++lane)
            elements.push_back(factor(side, block[i].begin + lane, k));
          factors[side] = packer_.Pack(elements, {c.dtype});
        }
        sums[i] =
            writer.Op(LaneOp::kMulAdd, factors[0], factors[1], k > 0 ? sums[i] : writer.Bits(0));
      }
    }
    for (size_t i = 0; i < block.size(); ++i)
      packer_.Unpack(sums[i], c.dtype, block[i].count, results);
  }
  Define(c, results);
  return true;
}

// An index that is out of range reads row 0, and gives zeros. One that has been checked is all but
// sure to be in range, so it gets a guard instead, for which the load need not wait.
bool StepWriter::Gather(const PrimitiveCall& call) {
  const Operand& table = call.inputs[0];
  const Layout row = table.layout.Collapse(1, table.layout.rank());
  if (table.dtype == DType::kBool || table.size() == 0 || !row.IsDense()) return false;
  const int64_t size = ItemSize(table.dtype);
  const Element start = Materialize(table);
  const LaneWriter integers = packer_.WriterFor(DType::kInt64, 1);
  Elements results;
  for (const Element& element : Read(call.inputs[1])) {
    const int index = packer_.Pack({&element, 1}, {DType::kInt64});
    const int is_valid =
        integers.Op(LaneOp::kAndNot, integers.Op(LaneOp::kLess, index, integers.Bits(0)),
                    integers.Op(LaneOp::kLess, index, integers.Bits(table.shape()[0])));
    const bool guarded = checked_.contains(element);
    if (guarded) integers.Op(LaneOp::kGuard, integers.Not(is_valid));
    const int safe = guarded ? index : integers.Op(LaneOp::kAnd, index, is_valid);
    Elements validity;
    packer_.Unpack(is_valid, DType::kInt64, 1, validity);
    for (const auto [begin, count] : packer_.Cut({row.shape.Count()}, table.dtype)) {
      const int loaded = packer_.Load(
          InMemory(start.pointer, start.position + (table.layout.offset + begin) * size), count,
          {table.dtype}, safe, table.layout.strides[0] * size);
      const int mask = packer_.Pack(Elements(count, validity[0]), {table.dtype, true});
      packer_.Unpack(
          guarded ? loaded : packer_.WriterFor(table.dtype, count).Op(LaneOp::kAnd, loaded, mask),
          table.dtype, count, results, /*padded=*/count == 1);
    }
  }
  Define(call.output(), results);
  return true;
}

bool StepWriter::CheckIndices(const PrimitiveCall& call) {
  if (call.attrs.Bool("inclusive") || !call.attrs.Get<Ints>("allow").empty()) return false;
  const Elements indices = Read(call.inputs[0]);
  const std::array inputs = {indices, Elements(indices.size(), Read(call.inputs[1]).front())};
  const LaneType type = {DType::kInt64};
  Map(inputs, std::array{type, type}, packer_.Cut(call.output().shape(), type.lanes), type.lanes,
      [](const LaneWriter& writer, std::span<const int> vectors) {
        const int is_negative = writer.Op(LaneOp::kLess, vectors[0], writer.Bits(0));
        const int is_beyond = writer.Not(writer.Op(LaneOp::kLess, vectors[0], vectors[1]));
        return writer.Op(LaneOp::kGuard, writer.Op(LaneOp::kOr, is_negative, is_beyond));
      });
  checked_.insert(indices.begin(), indices.end());
  Define(call.output(), indices);
  return true;
}

}  // namespace oarlock::cpu
