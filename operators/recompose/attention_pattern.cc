// Attention: dropout(softmax(query @ key * scale + mask)) @ value.
#include <algorithm>
#include <cmath>

#include "operators/math/matmul.h"
#include "operators/nn/attention.h"
#include "operators/ops.h"
#include "operators/recompose/arithmetic.h"

namespace oarlock {
namespace {

// A score that is replaced by this number or a lower one counts as hidden. Its weight is 0 unless
// the visible scores are as low, where float32 rounds them to multiples of 64.
constexpr double kHidingScore = -1e9;
// With fewer queries or wider heads, the products as they are written are faster. Imported models
// are mostly served, where the kernel has a path for few queries.
constexpr int64_t kFewestQueries = 16;
constexpr int64_t kWidestHead = 128;

struct Scores {
  Value query;
  Value key;
  double scale;
  Value mask = {};
  bool selects = false;  // A `where` hides keys.
  bool adds = false;
  std::optional<double> finite_fill = {};  // What a `where` replaces hidden scores by.
};

// Matches where(mask <= kAbsorbingMask, mask, scores + mask), which our own attention op exports,
// and returns the sum.
Value InputOfExportedMask(Lookback& look, const Op& choice) {
  const Op* test = look.Producer(look.Operand(&choice), "less_equal");
  const Op* sum = look.Producer(look.Operand(&choice, 2), "add");
  const Value mask = look.Operand(&choice, 1);
  const bool found =
      test != nullptr && sum != nullptr && IsSame(look.Operand(test), mask) &&
      IsSame(look.Operand(sum, 1), mask) &&
      IsNear(look.Number(look.Operand(test, 1)).value_or(0), kAbsorbingMask, DType::kFloat32);
  return found ? look.Operand(&choice, 2) : Value();
}

std::optional<Scores> AsProductOfHeads(Lookback& look, Value x) {
  const WithNumber logits = StripScalings(look, x);
  const Op* matmul = look.Producer(logits.x, "matmul");
  if (matmul == nullptr || matmul->attrs.Bool("transpose_x")) return {};
  const WithNumber query = StripScalings(look, look.Operand(matmul, 0));
  const WithNumber key = StripScalings(look, look.Operand(matmul, 1));
  if (query.x.rank() != x.rank() || key.x.rank() != x.rank()) return {};
  return Scores{query.x, matmul->attrs.Bool("transpose_y") ? key.x : Flip(key.x),
                logits.number * query.number * key.number};
}

std::optional<Scores> AsScores(Lookback& look, Value x, int depth);

std::optional<Scores> AsSumWithMask(Lookback& look, const Op& sum, int depth) {
  const bool adds = sum.def->name == "add";
  for (int side = 0; side < (adds ? 2 : 1); ++side) {
    auto scores = AsScores(look, look.Operand(&sum, side), depth);
    if (!scores) continue;
    const Value term = adds ? look.Operand(&sum, 1 - side) : -look.Operand(&sum, 1);
    scores->mask = scores->mask ? scores->mask + term : term;
    scores->adds = true;
    return scores;
  }
  return {};
}

// The number that fills x, as `full_like` makes it, or else 0.
double FillOf(Lookback& look, Value x) {
  const WithNumber scaled = StripScalings(look, x);
  const Op* spread = look.Producer(scaled.x, "broadcast_to");
  return scaled.number *
         look.Number(spread != nullptr ? look.Operand(spread) : scaled.x).value_or(0);
}

std::optional<Scores> AsChoiceOfScores(Lookback& look, const Op& choice, int depth) {
  if (const Value sum = InputOfExportedMask(look, choice)) {
    auto scores = AsScores(look, sum, depth);
    if (scores) scores->selects = true;
    return scores;
  }
  for (const int side : {1, 2}) {
    const double hidden = FillOf(look, look.Operand(&choice, 3 - side));
    auto scores =
        hidden <= kHidingScore ? AsScores(look, look.Operand(&choice, side), depth) : std::nullopt;
    if (!scores) continue;
    if (scores->selects && scores->finite_fill.value_or(-INFINITY) != hidden) return {};
    const Value kept = scores->mask ? scores->mask : Term(0).Like(scores->query);
    const Value fill =
        Term(hidden <= kAbsorbingMask ? hidden : 2 * kAbsorbingMask).Like(scores->query);
    const Value condition = look.Operand(&choice);
    scores->mask = side == 1 ? Where(condition, kept, fill) : Where(condition, fill, kept);
    scores->selects = true;
    if (std::isfinite(hidden)) scores->finite_fill = hidden;
    return scores;
  }
  return {};
}

std::optional<Scores> AsScores(Lookback& look, Value x, int depth) {
  const Op* op = look.Producer(x);
  if (op == nullptr || depth == kLongestPattern) return {};
  const std::string& type = op->def->name;
  if (type == "add" || type == "subtract") return AsSumWithMask(look, *op, depth + 1);
  return type == "where" ? AsChoiceOfScores(look, *op, depth + 1) : AsProductOfHeads(look, x);
}

// Matches where(isnan(x), 0, x), by which a query that sees no key gives zeros, and returns x.
Value InputOfNanGuard(Lookback& look, Value y) {
  const Op* choice = look.Producer(y, "where");
  if (choice == nullptr || look.Number(look.Operand(choice, 1)) != 0) return {};
  const Value x = look.Operand(choice, 2);
  const Op* test = look.Producer(look.Operand(choice), "not_equal");
  const bool found =
      test != nullptr && IsSame(look.Operand(test, 0), x) && IsSame(look.Operand(test, 1), x);
  return found ? x : Value();
}

// The ops from the softmax to the weights that meet the values.
struct Weighting {
  const Op* softmax = nullptr;
  bool blind_is_zero = false;
  const Op* dropout = nullptr;  // Null in test mode too.
};

Weighting WeightingOf(Lookback& look, Value weights) {
  Weighting found;
  const Op* dropout = look.Producer(weights, "dropout");
  if (dropout != nullptr && dropout->attrs.Bool("upscale") &&
      dropout->attrs.Get<Ints>("axes").empty()) {
    weights = look.Operand(dropout);
    if (dropout->inputs.size() == 2) found.dropout = dropout;
  }
  // A float16 model may take the softmax in float32. Our op does not round the weights again.
  if (const Op* narrow = look.Producer(weights, "narrow")) weights = look.Operand(narrow);
  const Value guarded = InputOfNanGuard(look, weights);
  found.blind_is_zero = static_cast<bool>(guarded);
  found.softmax = look.Producer(guarded ? guarded : weights, "softmax");
  return found;
}

bool PaysOff(Value query, Value value) {
  const int64_t queries = query.shape()[query.rank() - 2];
  return (queries == kUnknownSize || queries >= kFewestQueries) &&
         std::max(query.shape().back(), value.shape().back()) <= kWidestHead;
}

// A query whose scores are all replaced by one finite number weighs the values evenly. Our op would
// give it and the keys a gradient, as for a mask that is added.
Value WithoutBlindQueries(Value query, Value mask) {
  const Value top = Call("reduce_max", {StopGradient(mask)}, {{"begin", 3}, {"end", 4}});
  return Where(top <= kAbsorbingMask, 0, query);
}

Value AsAttention(Lookback& look, const Op& last) {
  if (last.def->name != "matmul" || last.attrs.Bool("transpose_x") ||
      last.attrs.Bool("transpose_y"))
    return {};
  const auto [softmax, blind_is_zero, dropout] = WeightingOf(look, look.Operand(&last));
  const Value value = look.Operand(&last, 1);
  const int rank = value.rank();
  if (softmax == nullptr || (rank != 3 && rank != 4) || softmax->inputs[0]->rank() != rank ||
      softmax->attrs.Axis("axis", rank) != rank - 1)
    return {};
  // Dropout's mask follows the shape of the weights, so the values must not broadcast them.
  const Shape batch = softmax->outputs[0]->shape.Sub(0, rank - 2);
  if (dropout != nullptr && batch != last.outputs[0]->shape.Sub(0, rank - 2)) return {};
  const auto scores = AsScores(look, look.Operand(softmax), 0);
  if (!scores || scores->query.rank() != rank) return {};
  const bool is_imported = look.purpose() == Lookback::Purpose::kImport;
  if (!is_imported && !PaysOff(scores->query, value)) return {};
  // An added mask can bring the visible scores down to a finite fill. Our op then has the same
  // values only if the fill absorbs, and other gradients.
  if (scores->finite_fill && scores->adds &&
      !(is_imported && scores->finite_fill <= kAbsorbingMask))
    return {};

  // A matmul broadcasts the batch and the heads, and our op does not.
  Values inputs = {scores->query, scores->key, value};
  if (scores->mask) inputs.push_back(scores->mask);
  for (Value& x : inputs) {
    while (x.rank() < rank) x = Unsqueeze(x, {0});
    if (rank == 3) x = Unsqueeze(x, {1});
  }
  const auto swap = [](Value x) { return Transpose(x, {0, 2, 1, 3}); };
  Value query = inputs[0];
  if (scores->finite_fill && look.purpose() == Lookback::Purpose::kGradient)
    query = WithoutBlindQueries(query, inputs[3]);
  for (const Value other : std::span(inputs).subspan(1)) query = WithBatchOf(query, other);
  if (scores->mask)
    query = Call("broadcast_with", {query, Vector(query.builder(), {SizeOf(inputs[3], 2), 1})});
  for (const int i : {1, 2}) inputs[i] = swap(WithBatchOf(inputs[i], query));
  inputs[0] = swap(query);
  if (dropout != nullptr) inputs.push_back(look.Operand(dropout, 1));

  const Value y = Call("attention", inputs,
                       {{"scaled", true},
                        {"scale", scores->scale},
                        {"p", dropout != nullptr ? dropout->attrs.Float("p") : 0.0},
                        {"selects", scores->selects},
                        {"blind_is_zero", blind_is_zero}});
  return rank == 3 ? Squeeze(y, {2}) : swap(y);
}

const Pattern kAttentionPattern(AsAttention);

}  // namespace
}  // namespace oarlock
