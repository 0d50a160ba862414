#include "executor/compiler/simplify/rules.h"

#include <algorithm>
#include <array>

#include "executor/compiler/simplify/pooling_rules.h"
#include "executor/compiler/simplify/small_tables.h"
#include "executor/compiler/simplify/sparse_sums.h"
#include "framework/program/handles.h"
#include "framework/program/inference.h"
#include "operators/image/channels.h"
#include "operators/image/taps.h"
#include "operators/math/matmul.h"
#include "operators/math/panels.h"
#include "operators/nn/attention.h"
#include "operators/ops.h"
#include "operators/tensor/slice.h"

namespace oarlock {
namespace {

Value Input(const Match& match, const Node* node, int index = 0) {
  return match.builder.Wrap(node->inputs[index]);
}
bool IsAll(Value value, double number) { return IsFilledWith(GraphBuilder::Unwrap(value), number); }
Value BroadcastToResult(const Match& match, Value value) {
  return BroadcastTo(value, SizesOf(match.shape));
}

Ints Permutation(const Attrs& attrs) {
  Ints axes = attrs.Get<Ints>("perm");
  for (int64_t& axis : axes) axis = NormalizeAxis(axis, static_cast<int>(axes.size()));
  return axes;
}

// Views

Value ViewOfTheSame(const Match& match) {
  if (match.in[0].shape() != match.shape) return {};
  // If a concat has the shape of its first input, its other inputs are empty.
  if (!match.def.view)
    return match.in.size() == 1 || &match.def == ops::kConcat ? match.in[0] : Value();
  const Layout dense = Layout::Dense(match.shape);
  return match.def.view(dense, match.in, match.attrs, match.shape) == dense ? match.in[0] : Value();
}

Value ViewOfOneNumber(const Match& match) {
  const Node* spread = match.def.view ? MadeBy(match.in[0], ops::kBroadcastTo) : nullptr;
  if (spread == nullptr || Input(match, spread).shape().Count() != 1) return {};
  return BroadcastToResult(match, Reshape(Input(match, spread), {}));
}

Value ReshapeOfReshape(const Match& match) {
  const Node* inner = MadeBy(match.in[0], ops::kReshape);
  return inner != nullptr ? Reshape(Input(match, inner), SizesOf(match.shape)) : Value();
}

Value TransposeOfTranspose(const Match& match) {
  const Node* inner = MadeBy(match.in[0], ops::kTranspose);
  if (inner == nullptr) return {};
  const Ints first = Permutation(inner->attrs);
  Ints both = Permutation(match.attrs);
  for (int64_t& axis : both) axis = first[axis];
  return Transpose(Input(match, inner), both);
}

// PyTorch exports a batched matrix transpose as reshape, transpose, reshape, with the batch axes
// merged in between. That would need a copy, while a single transpose is a view.
Value FlipOfMergedBatch(const Match& match) {
  const Node* flip = MadeBy(match.in[0], ops::kTranspose);
  const Node* merge = flip != nullptr ? MadeBy(Input(match, flip), ops::kReshape) : nullptr;
  if (merge == nullptr || Permutation(flip->attrs) != Ints{0, 2, 1}) return {};
  const Value x = Input(match, merge);
  const int rank = x.rank();
  if (rank < 2 || x.shape().Sub(rank - 2, rank) != merge->output()->shape.Sub(1, 3)) return {};
  Shape flipped = x.shape();
  std::swap(flipped[rank - 2], flipped[rank - 1]);
  return flipped == match.shape ? Flip(x) : Value();
}

// The range [begin, end) of a concat's axis.
struct Part {
  int64_t begin;
  int64_t end;
  Value value;
};

std::vector<Part> PartsOf(const Match& match, const Node* concat, int axis) {
  std::vector<Part> parts;
  if (concat == nullptr || concat->attrs.Axis("axis", concat->output()->rank()) != axis)
    return parts;
  for (GraphValue* input : concat->inputs) {
    const int64_t begin = parts.empty() ? 0 : parts.back().end;
    parts.push_back({begin, begin + input->shape[axis], match.builder.Wrap(input)});
  }
  return parts;
}

Value SliceOfConcat(const Match& match) {
  const Node* concat = MadeBy(match.in[0], ops::kConcat);
  if (concat == nullptr || match.attrs.Int("step") != 1) return {};
  const int axis = match.attrs.Axis("axis", match.shape.rank());
  const Ints bounds = KnownElements(match.in[1]);
  const auto [first, count] = ResolveSlice(match.in[0].shape()[axis], bounds[0], bounds[1], 1);
  for (const Part& part : PartsOf(match, concat, axis)) {
    if (part.begin <= first && first + count <= part.end)
      return Slice(part.value, axis, first - part.begin, first - part.begin + count);
  }
  return {};
}

// Arithmetic

// Moves broadcasts from an elementwise op's inputs to its output. The op broadcasts its inputs by
// itself, and computes fewer elements if all of them were broadcast.
Value BroadcastLast(const Match& match) {
  Values inputs(match.in.begin(), match.in.end());
  bool changed = false;
  for (Value& input : inputs) {
    if (const Node* spread = MadeBy(input, ops::kBroadcastTo)) {
      input = Input(match, spread);
      changed = true;
    }
  }
  return changed && match.shape.Count() > 0
             ? BroadcastToResult(match, match.builder.Emit(match.def, inputs, match.attrs).front())
             : Value();
}

// Removes x + 0, x * 1 and the like. An op that flushes subnormal numbers to zero is not an
// identity, so it stays unless its operand is known to be flushed already. It also goes for a
// large state with few or no new rows, where a pass over the whole table would make a loop
// quadratic.
template <int kNumber, bool kEitherSide>
Value NeutralElement(const Match& match) {
  const int side = IsAll(match.in[1], kNumber)                  ? 0
                   : kEitherSide && IsAll(match.in[0], kNumber) ? 1
                                                                : -1;
  if (side < 0) return {};
  const Node* producer = BaseOf(GraphBuilder::Unwrap(match.in[side]))->producer;
  const bool is_flushed = IsAll(match.in[side], 0) || (producer != nullptr && producer->flushes &&
                                                       producer->def == ops::kProduct);
  if (match.builder.flushes && !is_flushed && !ChangesFewRows(GraphBuilder::Unwrap(match.in[side])))
    return {};
  return BroadcastToResult(match, match.in[side]);
}

Value DoubleNegation(const Match& match) {
  const Node* inner = MadeBy(match.in[0], ops::kNegate);
  return inner != nullptr ? Input(match, inner) : Value();
}

Value AddNegated(const Match& match) {
  if (const Node* negated = MadeBy(match.in[1], ops::kNegate))
    return match.in[0] - Input(match, negated);
  const Node* negated = MadeBy(match.in[0], ops::kNegate);
  return negated != nullptr ? match.in[1] - Input(match, negated) : Value();
}

Value ChoiceOfTheSame(const Match& match) {
  return GraphBuilder::Unwrap(match.in[1]) == GraphBuilder::Unwrap(match.in[2])
             ? BroadcastToResult(match, match.in[1])
             : Value();
}

Value CastToTheSame(const Match& match) {
  return match.attrs.Type("dtype") == match.in[0].dtype() ? match.in[0] : Value();
}

// The gradients of separate slices are padded with zeros and added up. That is one concat.
Value SumOfPaddedParts(const Match& match) {
  const Node* left = MadeBy(match.in[0], ops::kConcat);
  if (left == nullptr || match.in[0].shape() != match.in[1].shape()) return {};
  const int axis = left->attrs.Axis("axis", match.shape.rank());
  std::vector<Part> parts = PartsOf(match, MadeBy(match.in[1], ops::kConcat), axis);
  constexpr size_t kMostParts = 64;  // A longer chain of sums would take quadratic time.
  if (parts.empty() || parts.size() + left->inputs.size() > kMostParts) return {};
  for (const Part& part : PartsOf(match, left, axis)) parts.push_back(part);
  std::erase_if(parts,
                [](const Part& part) { return part.begin == part.end || IsAll(part.value, 0); });
  std::stable_sort(parts.begin(), parts.end(),
                   [](const Part& a, const Part& b) { return a.begin < b.begin; });
  if (parts.empty() ||
      std::adjacent_find(parts.begin(), parts.end(), [](const Part& a, const Part& b) {
        return a.end > b.begin;
      }) != parts.end()) {
    return {};
  }
  Values pieces;
  int64_t filled = 0;
  const auto pad_to = [&](int64_t position) {
    Sizes shape = SizesOf(match.shape);
    shape[axis] = position - filled;
    if (position > filled) pieces.push_back(Full(match.in[0], shape, 0));
  };
  for (const Part& part : parts) {
    pad_to(part.begin);
    pieces.push_back(part.value);
    filled = part.end;
  }
  pad_to(match.shape[axis]);
  return Concat(pieces, axis);
}

// Products

Value OuterProduct(const Match& match) {
  return match.in[0].shape().back() == 1 ? match.in[0] * match.in[1] : Value();
}

// Whether the columns of the user's product may be the rows of a batch, as in `w @ x.T`.
bool MayHaveBatchColumns(const Op& op, int rank) {
  if (op.def == ops::kEinsum) {
    return rank == 2 && std::any_of(op.inputs.begin() + 1, op.inputs.end(),
                                    [](const Var* input) { return !input->shape.IsKnown(); });
  }
  if (op.def != ops::kMatMul) return false;
  const Shape& right = op.inputs[1]->shape;
  return right.rank() > 1 &&
         right[right.rank() - (op.attrs.Bool("transpose_y") ? 2 : 1)] == kUnknownSize;
}

// Writes a product with one column as a multiplication and a sum. The product's register tile would
// waste all lanes but one, and this form also fuses with its neighbours.
Value ProductWithOneColumn(const Match& match) {
  if (match.shape.back() != 1) return {};
  const int rank = match.shape.rank();
  if (MayHaveBatchColumns(*match.builder.source, rank)) {
    // The same column among others would be a product, and so is its transpose.
    if (rank > 2 || match.shape[0] == 1) return {};
    return Flip(Call(ops::kProduct, {Flip(match.in[1]), Flip(match.in[0])}));
  }
  const Node* transpose = MadeBy(match.in[0], ops::kTranspose);
  if (transpose != nullptr && Permutation(transpose->attrs)[rank - 2] == rank - 1) {
    return Reshape(Sum(Flip(match.in[0]) * match.in[1], {rank - 2}, kKeepDims),
                   SizesOf(match.shape));
  }
  return Sum(match.in[0] * Flip(match.in[1]), {rank - 1}, kKeepDims);
}

// Writes a batch of one-row products with transposed right operands as a multiplication and a sum.
// Otherwise each right operand would be packed for the sake of a single row.
Value BatchOfOneRow(const Match& match) {
  const int rank = match.shape.rank();
  const Node* transpose = MadeBy(match.in[1], ops::kTranspose);
  if (match.shape[rank - 2] != 1 || rank == 2 || transpose == nullptr ||
      Permutation(transpose->attrs)[rank - 2] != rank - 1)
    return {};
  return Reshape(Sum(match.in[0] * Flip(match.in[1]), {rank - 1}, kKeepDims), SizesOf(match.shape));
}

// Layouts. Image ops work channels-last, and hand their result over as a channels-first view.
// Moving that view past whatever reads it lets it cancel with the next image op's.

template <bool kFirst>
Value CancelLayoutViews(const Match& match) {
  const Node* inner = MadeBy(match.in[0], kFirst ? ops::kChannelsLast : ops::kChannelsFirst);
  return inner != nullptr ? Input(match, inner) : Value();
}

Value ElementwiseChannelsLast(const Match& match) {
  const auto whole = [&](Value x) {
    return x.shape() == match.shape && MadeBy(x, ops::kChannelsFirst) != nullptr;
  };
  if (std::none_of(match.in.begin(), match.in.end(), whole)) return {};
  Values inputs;
  for (const Value x : match.in) {
    Shape shape = x.shape();
    shape.insert(shape.begin(), match.shape.rank() - x.rank(), 1);
    inputs.push_back(x.rank() == 0 ? x
                     : whole(x)    ? Input(match, MadeBy(x, ops::kChannelsFirst))
                                   : ChannelsLast(Reshape(x, SizesOf(shape))));
  }
  return ChannelsFirst(match.builder.Emit(match.def, inputs, match.attrs).front());
}

int64_t AxisChannelsLast(int64_t axis, int rank) {
  return axis == 0 ? 0 : axis == 1 ? rank - 1 : axis - 1;
}

Value ReductionChannelsLast(const Match& match) {
  if (MadeBy(match.in[0], ops::kChannelsFirst) == nullptr) return {};
  Ints axes;
  for (int64_t axis = match.attrs.Int("begin"); axis < match.attrs.Int("end"); ++axis)
    axes.push_back(AxisChannelsLast(axis, match.shape.rank()));
  std::sort(axes.begin(), axes.end());
  if (axes.back() - axes.front() >= std::ssize(axes)) return {};
  return ChannelsFirst(Call(match.def.name, {ChannelsLast(match.in[0])},
                            {{"begin", axes.front()}, {"end", axes.back() + 1}}));
}

Value WithChannelsLast(const OpDef& def, Inputs in, Attrs attrs, int rank) {
  Values inputs;
  for (const Value x : in) inputs.push_back(x.rank() == rank ? ChannelsLast(x) : x);
  attrs.Set("axis", AxisChannelsLast(attrs.Axis("axis", rank), rank));
  return Call(def.name, inputs, attrs);
}

// For a slice or a concat.
Value AlongAxisChannelsLast(const Match& match) {
  const auto is_view = [](Value x) { return MadeBy(x, ops::kChannelsFirst) != nullptr; };
  if (std::none_of(match.in.begin(), match.in.end(), is_view)) return {};
  return ChannelsFirst(WithChannelsLast(match.def, match.in, match.attrs, match.shape.rank()));
}

Value TapsChannelsLast(const Match& match) {
  return HasTapTable(match.def) ? AlongAxisChannelsLast(match) : Value();
}

// An image is cheaper to transpose before it grows.
Value ChannelsLastBeforeGrowing(const Match& match) {
  const Node* node = GraphBuilder::Unwrap(match.in[0])->producer;
  if (node == nullptr || !HasTapTable(*node->def) || node->inputs[0]->size() >= match.shape.Count())
    return {};
  return WithChannelsLast(*node->def, match.builder.WrapAll(node->inputs), node->attrs,
                          match.shape.rank());
}

// An embedding that is tied to a product's weights is read from their packed form.
Value GatherFromPanels(const Match& match) {
  const Node* transpose = MadeBy(match.in[0], ops::kTranspose);
  const Node* matrix = transpose != nullptr ? Resolve(transpose->inputs[0])->producer : nullptr;
  if (matrix == nullptr || matrix->def != &FromPanels()) return {};
  return GatherColumns(Input(match, matrix), matrix->attrs, match.in[1]);
}

// Attention

// If `x`, of [batch, length, heads, width], repeats each head of another tensor, returns that.
Value WithoutRepeatedHeads(const Match& match, Value x) {
  const Node* transpose = MadeBy(x, ops::kTranspose);
  const Ints order = transpose != nullptr ? Permutation(transpose->attrs) : Ints{0, 1, 2, 3};
  const Node* merge = MadeBy(transpose != nullptr ? Input(match, transpose) : x, ops::kReshape);
  const Node* spread = merge != nullptr ? MadeBy(Input(match, merge), ops::kBroadcastTo) : nullptr;
  if (spread == nullptr || spread->inputs[0]->rank() != 5) return {};
  const int64_t heads = order[2];
  Shape repeated = spread->inputs[0]->shape;
  if (std::exchange(repeated[heads + 1], spread->output()->shape[heads + 1]) != 1) return {};
  Shape own = repeated;
  own.erase(own.begin() + heads + 1);
  Shape merged = own;
  merged[heads] *= repeated[heads + 1];
  if (repeated != spread->output()->shape || merged != merge->output()->shape) return {};
  return Transpose(Reshape(Input(match, spread), SizesOf(own)), order);
}

// Grouped-query attention is written with repeated keys and values, which would be copied.
Value AttentionOnRepeatedHeads(const Match& match) {
  Values inputs(match.in.begin(), match.in.end());
  for (const int i : {1, 2}) {
    if (!(inputs[i] = WithoutRepeatedHeads(match, inputs[i]))) return {};
  }
  return inputs[1].shape()[2] == inputs[2].shape()[2] ? GroupedAttention(inputs, match.attrs)
                                                      : Value();
}

constexpr bool kRounds = true;

constexpr std::array kRules = {
    Rule{"a view that changes nothing", nullptr, kMovesData, ViewOfTheSame},
    Rule{"a view of one repeated number", nullptr, kMovesData, ViewOfOneNumber},
    Rule{"reshape of reshape", &ops::kReshape, 0, ReshapeOfReshape},
    Rule{"transpose of transpose", &ops::kTranspose, 0, TransposeOfTranspose},
    Rule{"flip of a merged batch", &ops::kReshape, 0, FlipOfMergedBatch},
    Rule{"slice of concat", &ops::kSlice, 0, SliceOfConcat},
    Rule{"broadcast last", nullptr, kElementwise, BroadcastLast},
    Rule{"x + 0", &ops::kAdd, 0, NeutralElement<0, true>},
    Rule{"x - 0", &ops::kSubtract, 0, NeutralElement<0, false>},
    Rule{"x * 1", &ops::kMultiply, 0, NeutralElement<1, true>},
    Rule{"x / 1", &ops::kDivide, 0, NeutralElement<1, false>},
    Rule{"- -x", &ops::kNegate, 0, DoubleNegation},
    Rule{"x + -y", &ops::kAdd, 0, AddNegated},
    Rule{"where(c, x, x)", &ops::kWhere, 0, ChoiceOfTheSame},
    Rule{"cast to the same type", &ops::kCast, 0, CastToTheSame},
    Rule{"sum of padded parts", &ops::kAdd, 0, SumOfPaddedParts},
    Rule{"add a padded part", &ops::kAdd, 0, AddPaddedPart},
    Rule{"add scattered rows", &ops::kAdd, 0, AddScatteredRows, kRounds},
    Rule{"a row after a write", &ops::kGather, 0, RowAfterWrite},
    Rule{"gather from panels", &ops::kGather, 0, GatherFromPanels},
    Rule{"attention on repeated heads", &ops::kAttention, 0, AttentionOnRepeatedHeads},
    Rule{"outer product", &ops::kProduct, 0, OuterProduct},
    Rule{"product with one column", &ops::kProduct, 0, ProductWithOneColumn, kRounds},
    Rule{"batch of one row", &ops::kProduct, 0, BatchOfOneRow, kRounds},
    Rule{"channels last of first", &ops::kChannelsLast, 0, CancelLayoutViews<false>},
    Rule{"channels first of last", &ops::kChannelsFirst, 0, CancelLayoutViews<true>},
    Rule{"map channels last", nullptr, kElementwise, ElementwiseChannelsLast},
    Rule{"reduce channels last", nullptr, kReduction, ReductionChannelsLast, kRounds},
    Rule{"slice channels last", &ops::kSlice, 0, AlongAxisChannelsLast},
    Rule{"concat channels last", &ops::kConcat, 0, AlongAxisChannelsLast},
    Rule{"taps channels last", nullptr, kDenseInputs, TapsChannelsLast},
    Rule{"channels last before growing", &ops::kChannelsLast, 0, ChannelsLastBeforeGrowing},
    Rule{"gate before spreading", &ops::kWhere, 0, GateBeforeSpreading},
    Rule{"sum before spreading", &ops::kReduceSum, 0, SumBeforeSpreading, kRounds},
    Rule{"product of a small table", &ops::kProduct, 0, ProductOfSmallTable},
    Rule{"gradient by a small table", &ops::kProduct, 0, GradientBySmallTable, kRounds},
    Rule{"gradient of a small table", &ops::kScatterAdd, 0, GradientOfSmallTable, kRounds},
    Rule{"descend only the used rows", &ops::kSubtract, 0, DescendUsedRows, kRounds},
};

}  // namespace

std::span<const Rule> Rules() { return kRules; }

const Node* MadeBy(Value value, const OpHandle& op) {
  const Node* node = GraphBuilder::Unwrap(value)->producer;
  return node != nullptr && node->def == op ? node : nullptr;
}

bool IsFilledWith(const GraphValue* value, double number) {
  constexpr int kMostViews = 16;
  for (int views = 0;
       views < kMostViews && value->producer != nullptr && value->producer->def->view; ++views) {
    value = Resolve(value->producer->inputs[0]);
  }
  return value->is_constant() && value->size() == 1 && value->known.At<double>(0) == number;
}

}  // namespace oarlock
