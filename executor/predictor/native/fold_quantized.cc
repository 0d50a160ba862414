// Turns the float ops between dequantize and quantize into ops on the codes:
//
//   before:  y = conv(dequantize(x, sx), dequantize(w, sw), dequantize(b, sx * sw))
//            q = quantize(relu(y), sy)
//   after:   s = integer_conv(x, w) + b
//            q = quantize(dequantize(s, sx * sw / sy), 1)
//
// Each rule moves a dequantize past one op, toward the quantize that cancels it or shares its
// scale. Weights that meet floats stay narrow too: a table's rows are gathered first, and a matrix
// goes into blocks. A rule replaces only its last op, so the others stay for whatever else reads
// them.
#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <map>
#include <optional>
#include <string_view>
#include <utility>

#include "executor/predictor/native/fold.h"
#include "framework/passes/def_use.h"
#include "framework/program/evaluate.h"
#include "framework/program/handles.h"
#include "operators/image/channels.h"
#include "operators/image/window.h"
#include "operators/math/matmul.h"
#include "operators/ops.h"
#include "operators/quantized/blocks.h"
#include "operators/quantized/layers.h"
#include "operators/tensor/rearrange.h"

namespace oarlock::inference {
namespace {

// How many ops a rule looks back through.
constexpr int kLongestLookback = 4;

// Each element of their result is one of the first input.
constexpr std::array<std::string_view, 7> kSelections = {
    "index", "reshape", "select", "slice", "squeeze", "transpose", "unsqueeze"};

bool IsSelection(const Op& op) { return std::ranges::count(kSelections, op.def->name) > 0; }

template <class Holds>
bool EachElement(const Tensor& x, const Holds& holds) {
  for (int64_t i = 0; x && i < x.size(); ++i) {
    if (!holds(x.At<double>(i), i)) return false;
  }
  return static_cast<bool>(x);
}

bool HasOneScale(const Quantized& x) { return x.scale.rank() == 0 && x.zero.rank() == 0; }

bool VariesOnlyAlong(const Quantized& x, int axis) { return HasOneScale(x) || x.axis == axis; }

Quantized Flipped(Quantized x) {
  const int last = x.codes.rank() - 1;
  if (x.axis >= last - 1) x.axis = 2 * last - 1 - x.axis;
  x.codes = Flip(x.codes);
  return x;
}

class QuantizedFolder {
 public:
  QuantizedFolder(Program& program, const std::vector<std::string>& fetches)
      : program_(program), given_(program, fetches), given_vars_(std::ssize(program.vars())) {}

  void Run() {
    CursorGuard cursor(program_);
    for (auto& op : std::exchange(program_.root().ops, {})) {
      program_.cursor() = {&program_.root(), op->role, op->source, true};
      if (const Value better = IsPlain(*op) ? Rewritten(*op) : Value()) {
        program_.Append(*ops::kAssign, {&VarOf(better)}, {}, op->outputs);
      } else {
        program_.root().ops.push_back(std::move(op));
      }
    }
    program_.Touch();
  }

 private:
  // Looking back

  // Whether the variable has one value throughout a run.
  bool IsFixed(const Var* var) const {
    return var->index >= given_vars_ || given_.IsSingleAssignment(var);
  }

  bool IsPlain(const Op& op) const {
    return op.outputs.size() == 1 && IsFixed(op.outputs[0]) &&
           std::ranges::all_of(op.inputs, [&](const Var* var) { return IsFixed(var); });
  }

  Value Input(const Op& op, int index = 0) { return program_.ValueOf(op.inputs[index]); }

  // The op that computes `x`, seen through copies, or null.
  const Op* Source(Value x) {
    const Op* op = written_.Producer(&VarOf(x));
    for (int i = 0;
         i < kLongestLookback && op != nullptr && op->def == ops::kAssign && IsPlain(*op); ++i)
      op = written_.Producer(op->inputs[0]);
    return op != nullptr && IsPlain(*op) ? op : nullptr;
  }

  // No tensor unless `x` follows from constants. Training leaves weights that are yet to be
  // quantised.
  Tensor Known(Value x, int depth = 0) {
    const Op* op = Source(x);
    if (op == nullptr || op->inputs.empty()) return op != nullptr ? ConstantOf(*op) : Tensor();
    if (depth == kLongestLookback || op->inputs.size() > 3) return {};
    const std::vector<Tensor> results = ComputeOutputs(
        *op, [&](Var& input) { return Known(program_.ValueOf(&input), depth + 1); },
        std::max<int64_t>(op->inputs[0]->shape.Count(), op->inputs.back()->shape.Count()));
    return results.empty() ? Tensor() : results.front();
  }

  std::optional<double> Number(Value x) {
    const Tensor known = x.shape().Count() == 1 ? Known(x) : Tensor();
    return known ? std::optional(known.At<double>(0)) : std::nullopt;
  }

  // The inputs of a quantize or a dequantize without blocks. Single numbers are made 0-d.
  std::optional<Quantized> Operands(const Op& op) {
    if (op.attrs.Int("block") != 0) return {};
    const auto simplest = [](Value x) {
      return x.rank() > 0 && x.shape().Count() == 1 ? Reshape(x, {}) : x;
    };
    Quantized x = {Input(op), simplest(Input(op, 1)), simplest(Input(op, 2)), 0};
    if (!HasOneScale(x)) x.axis = op.attrs.Axis("axis", x.codes.rank());
    return x;
  }

  std::optional<Quantized> CodesOf(Value x) {
    const Op* op = Source(x);
    return op != nullptr && op->def->name == "dequantize" ? Operands(*op) : std::nullopt;
  }

  std::optional<Quantized> BytesOf(Value x) {
    const std::optional<Quantized> codes = CodesOf(x);
    return codes && IsByteCode(codes->codes.dtype()) ? codes : std::nullopt;
  }

  // The op again, on another first input.
  Value Again(const Op& op, Value first) {
    Values inputs = {first};
    for (int i = 1; i < std::ssize(op.inputs); ++i) inputs.push_back(Input(op, i));
    return program_.Emit(*op.def, inputs, op.attrs).front();
  }

  // Rules

  Value Rewritten(const Op& op) {
    const std::string& name = op.def->name;
    if (name == "matmul") return Product(op);
    if (name == "conv") return Convolution(op);
    if (name == "add") return WithBias(Input(op), Input(op, 1), -1);
    if (name == "max_pool") return PooledCodes(op);
    if (name == "quantize") {
      const std::optional<Quantized> to = Operands(op);
      return to && HasOneScale(*to) ? Requantized(to->codes, *to, 0) : Value();
    }
    return IsSelection(op) ? SelectedCodes(op) : Value();
  }

  Value SelectedCodes(const Op& op) {
    std::optional<Quantized> x = CodesOf(Input(op));
    if (!x) return {};
    const int rank = x->codes.rank();
    if (op.def == ops::kTranspose && !HasOneScale(*x)) {
      const Ints& order = op.attrs.Get<Ints>("perm");
      const auto in_range = [&](int64_t axis) { return NormalizeAxis(axis, rank); };
      x->axis = std::ranges::find(order, x->axis, in_range) - order.begin();
    } else if (!HasOneScale(*x)) {
      if (op.def->name != "index" || op.inputs.size() != 2 || op.attrs.Axis("axis", rank) != 0 ||
          !IsInteger(op.inputs[1]->dtype))
        return {};
      if (x->axis == 0) {
        const Value table = MatrixInBlocks(*x, 0);
        return table ? Again(op, table) : Value();
      }
      x->axis -= rank;
    }
    x->codes = Again(op, x->codes);
    return Dequantize(*x);
  }

  Value PooledCodes(const Op& op) {
    std::optional<Quantized> x = BytesOf(Input(op));
    if (!x || !HasOneScale(*x) || Number(x->scale).value_or(0) <= 0 ||
        x->codes.rank() == kVolumeRank || CanMissImage(Shape(4, kUnknownSize), op.attrs))
      return {};
    x->codes = Cast(Again(op, Cast(x->codes, DType::kFloat32)), x->codes.dtype());
    return Dequantize(*x);
  }

  // No value unless `x` is a constant matrix of bytes.
  Value MatrixInBlocks(const Quantized& x, int row_axis) {
    if (x.codes.rank() != 2 || !IsByteCode(x.codes.dtype()) || !VariesOnlyAlong(x, row_axis))
      return {};
    // A table may be multiplied too, through its transpose.
    const Op* source = Source(x.codes);
    if (source != nullptr && IsMatrixTranspose(*source))
      return MatrixInBlocks({Input(*source), x.scale, x.zero, 1 - x.axis}, 1 - row_axis);
    Value& packed = in_blocks_[{&VarOf(x.codes), &VarOf(x.scale), &VarOf(x.zero)}][row_axis];
    if (packed) return packed;
    const CodeMatrix matrix = {Known(x.codes), Known(x.scale), Known(x.zero), row_axis};
    if (!matrix.codes || !matrix.scale || !matrix.zero || matrix.codes.size() == 0) return {};
    return packed = InBlocks(program_, matrix);
  }

  Value Product(const Op& op) {
    std::optional<Quantized> a = BytesOf(Input(op, 0));
    std::optional<Quantized> b = BytesOf(Input(op, 1));
    if (!b || b->codes.rank() < 2 || op.inputs[0]->rank() < 2) return {};
    if (op.attrs.Bool("transpose_y")) b = Flipped(*b);
    if (a && HasOneScale(*a) && VariesOnlyAlong(*b, b->codes.rank() - 1)) {
      return Dequantize(QuantizedMatMul(op.attrs.Bool("transpose_x") ? Flipped(*a) : *a, *b));
    }
    const Value rows = MatrixInBlocks(*b, 1);
    return rows ? MatMul(Input(op), rows, op.attrs.Bool("transpose_x"), true) : Value();
  }

  Value Convolution(const Op& op) {
    const std::optional<Quantized> x = BytesOf(Input(op, 0));
    const std::optional<Quantized> w = BytesOf(Input(op, 1));
    if (!x || !w || !HasOneScale(*x) || !VariesOnlyAlong(*w, 0) || x->codes.rank() == kVolumeRank)
      return {};
    const Quantized sums = QuantizedConv(*x, *w, op.attrs);
    const Value y = Dequantize(sums);
    if (op.inputs.size() == 2) return y;
    const int axis = NormalizeAxis(sums.axis, y.rank());
    const Value exact = WithBias(y, Input(op, 2), axis);
    return exact ? exact : y + Along(Input(op, 2), y, axis);
  }

  // Adds a vector along `axis` in int32, if it has the scales of the sums that `y` stands for.
  Value WithBias(Value y, Value vector, int64_t axis) {
    std::optional<Quantized> sums = CodesOf(y);
    const std::optional<Quantized> bias = CodesOf(vector);
    if (!sums || !bias || sums->codes.dtype() != DType::kInt32 ||
        bias->codes.dtype() != DType::kInt32 || vector.rank() != 1 || y.rank() == 0)
      return {};
    const int along = NormalizeAxis(axis, y.rank());
    const Tensor own = Known(sums->scale);
    const Tensor given = Known(bias->scale);
    // Quantisers round the product of the scales in their own ways.
    const auto same_scale = [&](double scale, int64_t i) {
      return std::abs(scale - given.At<double>(given.size() == 1 ? 0 : i)) <= 1e-6 * scale;
    };
    const auto leaves_room = [](double code, int64_t) { return std::abs(code) < (1 << 30); };
    const auto is_zero = [](double code, int64_t) { return code == 0; };
    const Op* product = Source(sums->codes);
    if (product == nullptr || product->def == ops::kAdd || !VariesOnlyAlong(*sums, along) || !own ||
        !given || (given.size() != 1 && given.size() != own.size()) ||
        !EachElement(own, same_scale) || !EachElement(Known(bias->codes), leaves_room) ||
        !EachElement(Known(bias->zero), is_zero) || vector.shape()[0] != y.shape()[along])
      return {};
    sums->codes = sums->codes + Along(bias->codes, y, along);
    return Dequantize(*sums);
  }

  // quantize(x) with the scale and the zero of `to`, or no value if there is no better way.
  Value Requantized(Value x, const Quantized& to, int depth) {
    const std::optional<double> scale = Number(to.scale);
    const std::optional<double> zero = Number(to.zero);
    const Op* op = Source(x);
    if (!scale || !zero || !std::isnormal(*scale) || *scale < 0 || op == nullptr ||
        depth == kLongestLookback)
      return {};
    const auto of_input = [&](int index) {
      const Value better = Requantized(Input(*op, index), to, depth + 1);
      return better ? better : Quantize(Input(*op, index), to.scale, to.zero);
    };
    if (ClipsNoMore(*op, *scale, *zero, to.zero.dtype())) return of_input(0);
    if (op->def == ops::kConcat && depth == 0) {
      Values parts;
      for (int i = 0; i < std::ssize(op->inputs); ++i) parts.push_back(of_input(i));
      return Concat(parts, op->attrs.Int("axis"));
    }
    if (const std::optional<Quantized> from = CodesOf(x);
        from && from->codes.dtype() == to.zero.dtype() && Number(from->scale) == scale &&
        Number(from->zero) == zero)
      return from->codes;
    const Value steps = Divided(x, to.scale, *scale, 0);
    return steps ? Quantize(steps, Term(1).Like(x), to.zero) : Value();
  }

  // Whether the op is a relu or a clip whose bounds saturate anyway.
  bool ClipsNoMore(const Op& op, double scale, double zero, DType dtype) {
    const auto [lowest, highest] = CodeRange(dtype);
    if (op.def->name == "relu") return zero == lowest;
    if (op.def->name != "clip" || op.inputs[0]->rank() != op.outputs[0]->rank()) return false;
    const auto code = [&](int input) {
      const double bound =
          Number(Input(op, input)).value_or(std::numeric_limits<double>::quiet_NaN());
      return std::nearbyint(static_cast<float>(bound) / static_cast<float>(scale)) + zero;
    };
    return code(1) <= lowest && code(2) >= highest;
  }

  // x / divisor, where only constants are divided. No value if that cannot be.
  Value Divided(Value x, Value divisor, double number, int depth) {
    const auto stays_finite = [&](double element, int64_t) {
      return element == 0 || std::isnormal(static_cast<float>(element / number));
    };
    const Op* op = Source(x);
    if (op == nullptr || depth == kLongestLookback) return {};
    if (std::optional<Quantized> codes = CodesOf(x)) {
      if (!EachElement(Known(codes->scale), stays_finite)) return {};
      codes->scale = codes->scale / divisor;
      return Dequantize(*codes);
    }
    if (op->def != ops::kAdd && op->def->name != "relu" && op->def->name != "clip")
      return EachElement(Known(x), stays_finite) ? x / divisor : Value();
    Values inputs;
    for (int i = 0; i < std::ssize(op->inputs); ++i) {
      if (!inputs.emplace_back(Divided(Input(*op, i), divisor, number, depth + 1))) return {};
    }
    return program_.Emit(*op->def, inputs, op->attrs).front();
  }

  Program& program_;
  DefUse given_;
  int64_t given_vars_;
  DefUse written_;  // It learns the ops as they return to the block.
  std::map<std::array<const Var*, 3>, std::array<Value, 2>> in_blocks_;
};

}  // namespace

bool FoldQuantized(Program& program, const std::vector<std::string>& fetches) {
  const auto dequantizes = [](const auto& op) { return op->def->name == "dequantize"; };
  if (std::ranges::none_of(program.root().ops, dequantizes)) return false;
  QuantizedFolder(program, fetches).Run();
  return true;
}

}  // namespace oarlock::inference
