#include "operators/interchange/recompose.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <optional>
#include <utility>

#include "framework/passes/def_use.h"
#include "operators/math/matmul.h"
#include "operators/nn/attention.h"
#include "operators/ops.h"

namespace oarlock {
namespace {

// No exporter spends more ops in a row on one part of a layer.
constexpr int kLongestPattern = 6;
// Constants come rounded to float32, or to six digits.
constexpr double kConstantTolerance = 5e-6;

bool IsNear(double a, double b) { return std::abs(a - b) <= kConstantTolerance * std::abs(b); }

// The coefficients of 1, x, x^2 and x^3.
using Cubic = std::array<double, 4>;

std::optional<Cubic> CubicProduct(const Cubic& a, const Cubic& b) {
  Cubic product = {};
  for (size_t i = 0; i < a.size(); ++i) {
    for (size_t j = 0; j < b.size(); ++j) {
      if (a[i] == 0 || b[j] == 0) continue;
      if (i + j >= product.size()) return {};
      product[i + j] += a[i] * b[j];
    }
  }
  return product;
}

class Recomposer {
 public:
  explicit Recomposer(Program& program) : program_(program) {}

  void Rewrite(Block& block) {
    CursorGuard cursor(program_);
    for (auto& op : std::exchange(block.ops, {})) {
      if (op->body != nullptr) Rewrite(*op->body);
      for (Block* inner : op->blocks) Rewrite(*inner);
      program_.cursor() = {.block = &block, .source = op->source, .source_is_fixed = true};
      const Value layer = Recognize(*op);
      if (layer && Compatible(layer.info(), *op->outputs[0])) {
        block.ops.back()->outputs = op->outputs;
      } else {
        block.ops.push_back(std::move(op));
      }
    }
  }

 private:
  // If `op` ends a layer, writes our op for it and returns the output of the last op written.
  Value Recognize(const Op& op) {
    if (op.outputs.size() != 1 || !IsFloat(op.outputs[0]->dtype)) return {};
    try {
      if (op.def->name == "matmul") return AsAttention(op);
      if (op.def->name != "multiply" && op.def->name != "divide") return {};
      const Value gelu = AsGelu(op);
      return gelu ? gelu : AsStandardize(op);
    } catch (const Error&) {
      return {};  // Our op does not take such shapes.
    }
  }

  // Reading the program

  Value Operand(const Op* op, int index = 0) {
    return SkipAssigns(program_.ValueOf(op->inputs[index]));
  }

  // The value that `x` is a copy of, through any `assign` ops.
  Value SkipAssigns(Value x) {
    for (int i = 0; i < kLongestPattern; ++i) {
      const Op* op = Producer(x, "assign");
      if (op == nullptr) break;
      x = program_.ValueOf(op->inputs[0]);
    }
    return x;
  }

  static bool Same(Value a, Value b) { return &a.info() == &b.info(); }

  const Op* Producer(Value x) { return def_use_.Producer(&VarOf(x)); }
  const Op* Producer(Value x, std::string_view type) { return def_use_.Producer(&VarOf(x), type); }

  std::optional<double> Number(Value x) {
    const Tensor known = x.shape().Count() == 1 ? def_use_.ConstantValue(VarOf(x)) : Tensor();
    return known ? std::optional(known.At<double>(0)) : std::nullopt;
  }

  // An operand, and the number that the op adds to it or multiplies it by.
  struct WithNumber {
    Value x;
    double number;
  };

  std::optional<WithNumber> SplitOffNumber(const Op* op) {
    for (int side = 0; op != nullptr && side < 2; ++side) {
      if (const auto number = Number(Operand(op, 1 - side)))
        return WithNumber{Operand(op, side), *number};
    }
    return {};
  }

  std::optional<WithNumber> AsScaling(const Op* op) {
    if (op == nullptr || op->def->name == "multiply") return SplitOffNumber(op);
    const auto divisor = op->def->name == "divide" ? Number(Operand(op, 1)) : std::nullopt;
    return divisor ? std::optional(WithNumber{Operand(op), 1 / *divisor}) : std::nullopt;
  }

  WithNumber StripScalings(Value x) {
    WithNumber result = {x, 1};
    for (int i = 0; i < kLongestPattern; ++i) {
      const auto inner = AsScaling(Producer(result.x));
      if (!inner) break;
      result = {inner->x, result.number * inner->number};
    }
    return result;
  }

  std::optional<Cubic> AsCubic(Value y, Value x, int depth = 0) {
    if (Same(y, x)) return Cubic{0, 1};
    if (const auto number = Number(y)) return Cubic{*number};
    const Op* op = Producer(y);
    if (op == nullptr || op->inputs.empty() || depth == kLongestPattern) return {};
    std::optional<Cubic> a = AsCubic(Operand(op), x, depth + 1);
    if (a && op->def->name == "pow") {
      const double exponent = op->attrs.Float("exponent");
      const auto square = exponent == 2 || exponent == 3 ? CubicProduct(*a, *a) : std::nullopt;
      return square && exponent == 3 ? CubicProduct(*square, *a) : square;
    }
    const auto b =
        a && op->inputs.size() == 2 ? AsCubic(Operand(op, 1), x, depth + 1) : std::nullopt;
    if (!a || !b) return {};
    if (op->def->name == "multiply") return CubicProduct(*a, *b);
    if (op->def->name == "divide" && *b == Cubic{b->front()})
      return CubicProduct(*a, {1 / b->front()});
    if (op->def->name != "add") return {};
    std::ranges::transform(*a, *b, a->begin(), std::plus());
    return a;
  }

  bool IsCubic(Value y, Value x, const Cubic& expected) {
    const auto found = AsCubic(y, x);
    return found && std::ranges::equal(*found, expected, IsNear);
  }

  // GELU: x * (1 + erf(x / sqrt(2))) / 2, or with the tanh of a cubic, multiplied in any order.

  Value GeluOf(Value x, Value gate) {
    using std::numbers::sqrt2;
    constexpr double kSlope = sqrt2 * std::numbers::inv_sqrtpi;
    const auto sum = SplitOffNumber(Producer(gate, "add"));
    if (!sum || sum->number != 1 || x.dtype() != DType::kFloat32) return {};
    const Op* erf = Producer(sum->x, "erf");
    if (erf != nullptr && IsCubic(Operand(erf), x, {0, 1 / sqrt2})) return Call("gelu", {x});
    const Op* tanh = Producer(sum->x, "tanh");
    if (tanh == nullptr || !IsCubic(Operand(tanh), x, {0, kSlope, 0, 0.044715 * kSlope})) return {};
    return Call("gelu", {x}, {{"approximate", true}});
  }

  Value AsGelu(const Op& last) {
    const auto outer = AsScaling(&last);
    const Op* product = outer ? Producer(outer->x) : &last;
    if (product == nullptr || product->def->name != "multiply") return {};
    for (const int side : {0, 1}) {
      const WithNumber gate = StripScalings(Operand(product, 1 - side));
      const double factor = gate.number * (outer ? outer->number : 1);
      const Value other = Operand(product, side);
      const auto x = factor == 0.5 ? WithNumber{other, 1} : AsScaling(Producer(other));
      if (!x || factor * x->number != 0.5) continue;
      if (const Value gelu = GeluOf(x->x, gate.x)) return gelu;
    }
    return {};
  }

  // Layer norm: (x - mean(x)) / sqrt(mean((x - mean(x))^2) + epsilon)

  struct Rows {
    Value x;
    int first_axis;
  };

  // Matches a mean over the last axes that keeps those axes.
  std::optional<Rows> AsRowMean(Value y) {
    const Op* mean = Producer(y, "mean");
    if (mean == nullptr || !mean->attrs.Bool("keepdim") || y.rank() == 0) return {};
    const std::vector<bool> axes = mean->attrs.Axes("axes", y.rank());
    if (!axes.back() || !std::is_sorted(axes.begin(), axes.end())) return {};
    return Rows{Operand(mean), static_cast<int>(std::count(axes.begin(), axes.end(), false))};
  }

  std::optional<Rows> AsCentredRows(Value y) {
    const Op* difference = Producer(y, "subtract");
    const auto rows = difference != nullptr ? AsRowMean(Operand(difference, 1)) : std::nullopt;
    return rows && Same(rows->x, Operand(difference)) ? rows : std::nullopt;
  }

  Value Standardized(Value centred, Value deviation) {
    const auto rows = AsCentredRows(centred);
    const Op* root = Producer(deviation, "sqrt");
    const auto sum =
        rows && root != nullptr ? SplitOffNumber(Producer(Operand(root), "add")) : std::nullopt;
    const auto squares = sum ? AsRowMean(sum->x) : std::nullopt;
    if (!rows || !sum || !squares || squares->first_axis != rows->first_axis) return {};
    const Op* square = Producer(squares->x);
    if (square == nullptr || square->inputs.empty()) return {};
    const auto again = AsCentredRows(Operand(square));
    if (!again || !Same(again->x, rows->x) || again->first_axis != rows->first_axis ||
        AsCubic(squares->x, Operand(square)) != Cubic{0, 0, 1}) {
      return {};
    }
    return Call("standardize", {rows->x}, {{"axis", rows->first_axis}, {"epsilon", sum->number}});
  }

  Value AsStandardize(const Op& last) {
    if (last.def->name == "divide") return Standardized(Operand(&last, 0), Operand(&last, 1));
    for (const int side : {0, 1}) {
      const Op* inverse = Producer(Operand(&last, 1 - side), "divide");
      if (inverse != nullptr && Number(Operand(inverse)) == 1)
        return Standardized(Operand(&last, side), Operand(inverse, 1));
    }
    return {};
  }

  // Attention: softmax(query @ key * scale + mask) @ value

  struct Scores {
    Value query;
    Value key;
    double scale;
    Value mask = {};
    bool selects = false;  // A `where` hides keys.
  };

  // Matches where(mask <= kAbsorbingMask, mask, scores + mask), which our own attention op exports,
  // and returns the sum.
  Value InputOfExportedMask(const Op& choice) {
    const Op* test = Producer(Operand(&choice), "less_equal");
    const Op* sum = Producer(Operand(&choice, 2), "add");
    const Value mask = Operand(&choice, 1);
    const bool found = test != nullptr && sum != nullptr && Same(Operand(test), mask) &&
                       Same(Operand(sum, 1), mask) &&
                       IsNear(Number(Operand(test, 1)).value_or(0), kAbsorbingMask);
    return found ? Operand(&choice, 2) : Value();
  }

  std::optional<Scores> AsScores(Value x, int depth = 0) {
    const Op* op = Producer(x);
    const bool adds = op != nullptr && op->def->name == "add";
    const bool chooses = op != nullptr && op->def->name == "where";
    if (const Value sum = chooses && depth < kLongestPattern ? InputOfExportedMask(*op) : Value()) {
      auto scores = AsScores(sum, depth + 1);
      if (scores) scores->selects = true;
      return scores;
    }
    for (int side = 0; (adds || chooses) && depth < kLongestPattern && side < 2; ++side) {
      const Value other = Operand(op, (chooses ? 2 : 1) - side);
      if (chooses && !(Number(other).value_or(0) <= kAbsorbingMask)) continue;
      auto scores = AsScores(Operand(op, (chooses ? 1 : 0) + side), depth + 1);
      if (!scores) continue;
      if (adds) {
        scores->mask = scores->mask ? scores->mask + other : other;
        return scores;
      }
      scores->selects = true;
      const Value kept = scores->mask ? scores->mask : Term(0).Like(x);
      scores->mask = side == 0 ? Where(Operand(op), kept, other) : Where(Operand(op), other, kept);
      return scores;
    }
    const WithNumber logits = StripScalings(x);
    const Op* matmul = Producer(logits.x, "matmul");
    if (matmul == nullptr || matmul->attrs.Bool("transpose_x")) return {};
    const WithNumber query = StripScalings(Operand(matmul, 0));
    const WithNumber key = StripScalings(Operand(matmul, 1));
    if (x.rank() < 2 || query.x.rank() != x.rank() || key.x.rank() != x.rank()) return {};
    return Scores{query.x, matmul->attrs.Bool("transpose_y") ? key.x : Flip(key.x),
                  logits.number * query.number * key.number};
  }

  // Matches where(isnan(x), 0, x), by which a query that sees no key gives zeros, and returns x.
  Value InputOfNanGuard(Value y) {
    const Op* choice = Producer(y, "where");
    if (choice == nullptr || Number(Operand(choice, 1)) != 0) return {};
    const Value x = Operand(choice, 2);
    const Op* test = Producer(Operand(choice), "not_equal");
    return test != nullptr && Same(Operand(test, 0), x) && Same(Operand(test, 1), x) ? x : Value();
  }

  Value AsAttention(const Op& last) {
    // A float16 model may take the softmax in float32. Our op does not round the weights again.
    const Op* narrow = Producer(Operand(&last), "narrow");
    const Value weights = Operand(narrow != nullptr ? narrow : &last);
    const Value guarded = InputOfNanGuard(weights);
    const Op* softmax = Producer(guarded ? guarded : weights, "softmax");
    const Value value = Operand(&last, 1);
    const int rank = value.rank();
    if (softmax == nullptr || last.attrs.Bool("transpose_x") || last.attrs.Bool("transpose_y") ||
        (rank != 3 && rank != 4) || softmax->inputs[0]->rank() != rank ||
        softmax->attrs.Axis("axis", rank) != rank - 1) {
      return {};
    }
    const auto scores = AsScores(Operand(softmax));
    if (!scores || scores->query.rank() != rank) return {};

    // A matmul broadcasts the batch and the heads, and our op does not.
    Values inputs = {scores->query, scores->key, value};
    if (scores->mask) inputs.push_back(scores->mask);
    for (Value& x : inputs) {
      while (x.rank() < rank) x = Unsqueeze(x, {0});
      if (rank == 3) x = Unsqueeze(x, {1});
    }
    const auto swap = [](Value x) { return Transpose(x, {0, 2, 1, 3}); };
    Value query = inputs[0];
    for (const Value other : std::span(inputs).subspan(1)) query = WithBatchOf(query, other);
    if (scores->mask)
      query = Call("broadcast_with", {query, Vector(program_, {SizeOf(inputs[3], 2), 1})});
    for (const int i : {1, 2}) inputs[i] = swap(WithBatchOf(inputs[i], query));
    inputs[0] = swap(query);

    const Value y = Call("attention", inputs,
                         {{"scaled", true},
                          {"scale", scores->scale},
                          {"selects", scores->selects},
                          {"blind_is_zero", static_cast<bool>(guarded)}});
    return rank == 3 ? Squeeze(y, {2}) : swap(y);
  }

  Program& program_;
  DefUse def_use_;  // It starts empty, so that it sees each block as it is rewritten.
};

}  // namespace

void Recompose(Program& program) { Recomposer(program).Rewrite(program.root()); }

}  // namespace oarlock
