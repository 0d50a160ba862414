#include "executor/compiler/rules.h"

#include <algorithm>
#include <array>

#include "executor/compiler/small_tables.h"
#include "framework/inference.h"
#include "operators/image/channels.h"
#include "operators/math/matmul.h"
#include "operators/ops.h"
#include "operators/tensor/slice.h"

namespace oarlock {
namespace {

// The node that made the value, if it is this op.
const Node* MadeBy(Value value, std::string_view op) {
  const Node* node = GraphBuilder::ItemOf(value)->producer;
  return node != nullptr && node->def->name == op ? node : nullptr;
}

Value Input(const Match& match, const Node* node, int index = 0) {
  return match.builder.ValueOf(node->inputs[index]);
}
bool IsAll(Value value, double number) { return IsFilledWith(GraphBuilder::ItemOf(value), number); }
Value Spread(const Match& match, Value value) { return BroadcastTo(value, SizesOf(match.shape)); }

Ints Permutation(const Attrs& attrs) {
  Ints axes = attrs.Get<Ints>("perm");
  for (int64_t& axis : axes) axis = NormalizeAxis(axis, static_cast<int>(axes.size()));
  return axes;
}

// Views

Value ViewOfTheSame(const Match& match) {
  if (match.in[0].shape() != match.shape) return {};
  if (!match.def.view) return match.in.size() == 1 ? match.in[0] : Value();
  const Layout dense = Layout::Dense(match.shape);
  return match.def.view(dense, match.in, match.attrs, match.shape) == dense ? match.in[0] : Value();
}

Value ViewOfOneNumber(const Match& match) {
  const Node* spread = match.def.view ? MadeBy(match.in[0], "broadcast_to") : nullptr;
  if (spread == nullptr || Input(match, spread).shape().Count() != 1) return {};
  return Spread(match, Reshape(Input(match, spread), {}));
}

Value ReshapeOfReshape(const Match& match) {
  const Node* inner = MadeBy(match.in[0], "reshape");
  return inner != nullptr ? Reshape(Input(match, inner), SizesOf(match.shape)) : Value();
}

Value TransposeOfTranspose(const Match& match) {
  const Node* inner = MadeBy(match.in[0], "transpose");
  if (inner == nullptr) return {};
  const Ints first = Permutation(inner->attrs);
  Ints both = Permutation(match.attrs);
  for (int64_t& axis : both) axis = first[axis];
  return Transpose(Input(match, inner), both);
}

// PyTorch exports the transposing of matrices with their batch axes merged, which would be a copy.
Value FlipOfMergedBatch(const Match& match) {
  const Node* flip = MadeBy(match.in[0], "transpose");
  const Node* merge = flip != nullptr ? MadeBy(Input(match, flip), "reshape") : nullptr;
  if (merge == nullptr || Permutation(flip->attrs) != Ints{0, 2, 1}) return {};
  const Value x = Input(match, merge);
  const int rank = x.rank();
  if (rank < 2 || x.shape().Sub(rank - 2, rank) != merge->output()->shape.Sub(1, 3)) return {};
  Shape flipped = x.shape();
  std::swap(flipped[rank - 2], flipped[rank - 1]);
  return flipped == match.shape ? Flip(x) : Value();
}

// The stretch [begin, end) of a concat's axis.
struct Part {
  int64_t begin;
  int64_t end;
  Value value;
};

std::vector<Part> PartsOf(const Match& match, const Node* concat, int axis) {
  std::vector<Part> parts;
  if (concat == nullptr || concat->attrs.Axis("axis", concat->output()->rank()) != axis)
    return parts;
  for (Item* input : concat->inputs) {
    const int64_t begin = parts.empty() ? 0 : parts.back().end;
    parts.push_back({begin, begin + input->shape[axis], match.builder.ValueOf(input)});
  }
  return parts;
}

Value SliceOfConcat(const Match& match) {
  const Node* concat = MadeBy(match.in[0], "concat");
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

// The op broadcasts by itself, and on fewer elements if all of its inputs were broadcast.
Value BroadcastLast(const Match& match) {
  Values inputs(match.in.begin(), match.in.end());
  bool changed = false;
  for (Value& input : inputs) {
    if (const Node* spread = MadeBy(input, "broadcast_to")) {
      input = Input(match, spread);
      changed = true;
    }
  }
  return changed && match.shape.Count() > 0
             ? Spread(match, match.builder.Emit(match.def, inputs, match.attrs).front())
             : Value();
}

template <int kNumber, bool kEitherSide>
Value NeutralElement(const Match& match) {
  if (IsAll(match.in[1], kNumber)) return Spread(match, match.in[0]);
  return kEitherSide && IsAll(match.in[0], kNumber) ? Spread(match, match.in[1]) : Value();
}

Value DoubleNegation(const Match& match) {
  const Node* inner = MadeBy(match.in[0], "negate");
  return inner != nullptr ? Input(match, inner) : Value();
}

Value AddNegated(const Match& match) {
  if (const Node* negated = MadeBy(match.in[1], "negate"))
    return match.in[0] - Input(match, negated);
  const Node* negated = MadeBy(match.in[0], "negate");
  return negated != nullptr ? match.in[1] - Input(match, negated) : Value();
}

Value CastToTheSame(const Match& match) {
  return match.attrs.Type("dtype") == match.in[0].dtype() ? match.in[0] : Value();
}

// The gradients of separate slices are padded with zeros and added up. That is one concat.
Value SumOfPaddedParts(const Match& match) {
  const Node* left = MadeBy(match.in[0], "concat");
  if (left == nullptr || match.in[0].shape() != match.in[1].shape()) return {};
  const int axis = left->attrs.Axis("axis", match.shape.rank());
  std::vector<Part> parts = PartsOf(match, MadeBy(match.in[1], "concat"), axis);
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

// A register tile would waste all lanes but one. This form also fuses with its neighbours.
Value ProductWithOneColumn(const Match& match) {
  if (match.shape.back() != 1) return {};
  const int rank = match.shape.rank();
  const Node* transpose = MadeBy(match.in[0], "transpose");
  if (transpose != nullptr && Permutation(transpose->attrs)[rank - 2] == rank - 1) {
    return Reshape(Sum(Flip(match.in[0]) * match.in[1], {rank - 2}, kKeepDims),
                   SizesOf(match.shape));
  }
  return Sum(match.in[0] * Flip(match.in[1]), {rank - 1}, kKeepDims);
}

// In a batch, each right operand serves one row, and a transposed one would be packed for that.
Value BatchOfOneRow(const Match& match) {
  const int rank = match.shape.rank();
  const Node* transpose = MadeBy(match.in[1], "transpose");
  if (match.shape[rank - 2] != 1 || match.shape.Count(0, rank - 2) < 2 || transpose == nullptr ||
      Permutation(transpose->attrs)[rank - 2] != rank - 1)
    return {};
  return Reshape(Sum(match.in[0] * Flip(match.in[1]), {rank - 1}, kKeepDims), SizesOf(match.shape));
}

// Layouts. Image ops work channels-last, and hand their result over as a channels-first view.
// Moving that view past whatever reads it lets it cancel with the next image op's.

template <bool kFirst>
Value ThereAndBack(const Match& match) {
  const Node* inner = MadeBy(match.in[0], kFirst ? "channels_last" : "channels_first");
  return inner != nullptr ? Input(match, inner) : Value();
}

Value ElementwiseChannelsLast(const Match& match) {
  const auto whole = [&](Value x) {
    return x.shape() == match.shape && MadeBy(x, "channels_first") != nullptr;
  };
  if (std::none_of(match.in.begin(), match.in.end(), whole)) return {};
  Values inputs;
  for (const Value x : match.in) {
    Shape shape = x.shape();
    shape.insert(shape.begin(), match.shape.rank() - x.rank(), 1);
    inputs.push_back(x.rank() == 0 ? x : ChannelsLast(Reshape(x, SizesOf(shape))));
  }
  return ChannelsFirst(match.builder.Emit(match.def, inputs, match.attrs).front());
}

int64_t AxisChannelsLast(int64_t axis, int rank) {
  return axis == 0 ? 0 : axis == 1 ? rank - 1 : axis - 1;
}

Value ReductionChannelsLast(const Match& match) {
  if (MadeBy(match.in[0], "channels_first") == nullptr) return {};
  Ints axes;
  for (int64_t axis = match.attrs.Int("begin"); axis < match.attrs.Int("end"); ++axis)
    axes.push_back(AxisChannelsLast(axis, match.shape.rank()));
  std::sort(axes.begin(), axes.end());
  if (axes.back() - axes.front() >= std::ssize(axes)) return {};
  return ChannelsFirst(Call(match.def.name, {ChannelsLast(match.in[0])},
                            {{"begin", axes.front()}, {"end", axes.back() + 1}}));
}

// For a slice or a concat.
Value AlongAxisChannelsLast(const Match& match) {
  const auto is_view = [](Value x) { return MadeBy(x, "channels_first") != nullptr; };
  if (std::none_of(match.in.begin(), match.in.end(), is_view)) return {};
  const int rank = match.shape.rank();
  Values inputs;
  for (const Value x : match.in) inputs.push_back(x.rank() == rank ? ChannelsLast(x) : x);
  Attrs attrs = match.attrs;
  attrs.Set("axis", AxisChannelsLast(attrs.Axis("axis", rank), rank));
  return ChannelsFirst(Call(match.def.name, inputs, attrs));
}

// Embeddings

// If the value is a sum of rows scattered into zeros, adds those scatters to `terms`.
bool FindScatters(const Match& match, Value value, std::vector<const Node*>& terms) {
  constexpr size_t kMostTerms = 64;
  if (value.shape() != match.shape || terms.size() > kMostTerms) return false;
  if (const Node* scatter = MadeBy(value, "scatter_add")) {
    terms.push_back(scatter);
    return IsAll(Input(match, scatter), 0);
  }
  const Node* sum = MadeBy(value, "add");
  return sum != nullptr && FindScatters(match, Input(match, sum, 1), terms) &&
         FindScatters(match, Input(match, sum, 0), terms);
}

// table - gradient * rate, where the gradient is zero in most rows.
Value DescendUsedRows(const Match& match) {
  const Node* step = MadeBy(match.in[1], "multiply");
  std::vector<const Node*> terms;
  if (step == nullptr || match.in[0].shape() != match.shape || Input(match, step, 1).rank() != 0 ||
      !FindScatters(match, Input(match, step), terms)) {
    return {};
  }
  int64_t used = 0;
  for (const Node* term : terms) used += term->inputs[1]->size();
  if (used >= match.shape[0]) return {};
  Value table = match.in[0];
  for (const Node* term : terms) {
    table = Call("scatter_add",
                 {table, Input(match, term, 1), Input(match, term, 2) * -Input(match, step, 1)});
  }
  return table;
}

constexpr bool kRounds = true;

constexpr std::array kRules = {
    Rule{"a view that changes nothing", "", kMovesData, ViewOfTheSame},
    Rule{"a view of one repeated number", "", kMovesData, ViewOfOneNumber},
    Rule{"reshape of reshape", "reshape", 0, ReshapeOfReshape},
    Rule{"transpose of transpose", "transpose", 0, TransposeOfTranspose},
    Rule{"flip of a merged batch", "reshape", 0, FlipOfMergedBatch},
    Rule{"slice of concat", "slice", 0, SliceOfConcat},
    Rule{"broadcast last", "", kElementwise, BroadcastLast},
    Rule{"x + 0", "add", 0, NeutralElement<0, true>},
    Rule{"x - 0", "subtract", 0, NeutralElement<0, false>},
    Rule{"x * 1", "multiply", 0, NeutralElement<1, true>},
    Rule{"x / 1", "divide", 0, NeutralElement<1, false>},
    Rule{"- -x", "negate", 0, DoubleNegation},
    Rule{"x + -y", "add", 0, AddNegated},
    Rule{"cast to the same type", "cast", 0, CastToTheSame},
    Rule{"sum of padded parts", "add", 0, SumOfPaddedParts},
    Rule{"outer product", "product", 0, OuterProduct},
    Rule{"product with one column", "product", 0, ProductWithOneColumn, kRounds},
    Rule{"batch of one row", "product", 0, BatchOfOneRow, kRounds},
    Rule{"channels last of first", "channels_last", 0, ThereAndBack<false>},
    Rule{"channels first of last", "channels_first", 0, ThereAndBack<true>},
    Rule{"map channels last", "", kElementwise, ElementwiseChannelsLast},
    Rule{"reduce channels last", "", kReduction, ReductionChannelsLast, kRounds},
    Rule{"slice channels last", "slice", 0, AlongAxisChannelsLast},
    Rule{"join channels last", "concat", 0, AlongAxisChannelsLast},
    Rule{"product of a small table", "product", 0, ProductOfSmallTable},
    Rule{"gradient by a small table", "product", 0, GradientBySmallTable, kRounds},
    Rule{"gradient of a small table", "scatter_add", 0, GradientOfSmallTable, kRounds},
    Rule{"descend only the used rows", "subtract", 0, DescendUsedRows, kRounds},
};

}  // namespace

std::span<const Rule> Rules() { return kRules; }

bool IsFilledWith(const Item* item, double number) {
  constexpr int kMostViews = 16;
  for (int views = 0; views < kMostViews && item->producer != nullptr && item->producer->def->view;
       ++views) {
    item = Resolve(item->producer->inputs[0]);
  }
  return item->is_constant() && item->size() == 1 && item->known.At<double>(0) == number;
}

}  // namespace oarlock
