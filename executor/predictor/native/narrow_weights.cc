// Has products and lookups read constant weights of 4, 8 and 16 bits without widening them:
//
//   w = dequantize_blocks(c, s, z)
//   y = matmul(x, w, transpose_y)     =>    y = compressed_product(x, panels of c, s and z)
//   e = embedding(ids, w)                   e = dequantize_blocks(the rows of c, s and z)
//
//   y = integer_matmul(x, w, ...)     =>    y = convolve_bytes(x, pack_bytes(w), ...)
//
// and the same for a cast of float16 or bfloat16. A compressed product takes over a round_in_blocks
// of x. Constant folding then does the packing of bytes.
#include <algorithm>
#include <unordered_map>
#include <utility>

#include "executor/predictor/native/fold.h"
#include "framework/passes/def_use.h"
#include "framework/program/handles.h"
#include "operators/ops.h"
#include "operators/quantized/compressed_product.h"
#include "operators/quantized/integer_products.h"

namespace oarlock::inference {
namespace {

// The op that widens a matrix, and whether its result has been transposed since.
struct WidenedMatrix {
  const Op* op = nullptr;
  bool transposed = false;
};

class NarrowReader {
 public:
  NarrowReader(Program& program, const std::vector<std::string>& fetches, Target target)
      : program_(program),
        def_use_(program, fetches),
        packs_(target.device == Device::kCpu && target.isa != Isa::kReference) {}

  void Rewrite(Block& block) {
    for (auto& op : std::exchange(block.ops, {})) {
      if (op->body != nullptr) Rewrite(*op->body);
      for (Block* inner : op->blocks) Rewrite(*inner);
      CursorGuard cursor(program_);
      cursor->block = &block;
      cursor->source = op->source;
      cursor->source_is_fixed = true;
      if (const Value better = Replacement(*op)) {
        program_.Adopt(block, {.def = &*ops::kAssign,
                               .inputs = {&VarOf(better)},
                               .outputs = op->outputs,
                               .id = op->id,
                               .source = op->source});
        continue;
      }
      const Op& kept = *block.ops.emplace_back(std::move(op));
      if (kept.outputs.size() == 1 && def_use_.IsSingleAssignment(kept.outputs[0])) Note(kept);
    }
  }

 private:
  void Note(const Op& op) {
    const Var* const output = op.outputs[0];
    if (const Tensor value = ConstantOf(op); value && value.size() > 0) constants_[output] = value;
    if (op.def->name == "round_in_blocks" && def_use_.IsSingleAssignment(op.inputs[0]))
      rounded_[output] = &op;
    if (output->rank() != 2 || output->dtype != DType::kFloat32) return;
    if (op.def == ops::kAssign || IsMatrixTranspose(op)) {
      const WidenedMatrix inner = Widened(op.inputs[0]);
      widened_[output] = {inner.op, inner.transposed != IsMatrixTranspose(op)};
    }
    const bool widens = op.def->name == "dequantize_blocks" ||
                        (op.def == ops::kCast && IsFloat(op.inputs[0]->dtype) &&
                         IsStorageType(op.inputs[0]->dtype));
    if (widens &&
        std::ranges::all_of(op.inputs, [&](const Var* var) { return constants_.contains(var); }))
      widened_[output] = {&op};
  }

  Tensor Constant(const Var* var) const {
    return constants_.contains(var) ? constants_.at(var) : Tensor();
  }
  WidenedMatrix Widened(const Var* var) const {
    return widened_.contains(var) ? widened_.at(var) : WidenedMatrix();
  }

  Values InputsOf(const Op& op) const {
    Values inputs;
    for (Var* input : op.inputs) inputs.push_back(program_.ValueOf(input));
    return inputs;
  }

  Value Replacement(const Op& op) {
    const std::string& type = op.def->name;
    if (type == "embedding") return LookUp(op, 1);
    if (type == "index" && op.inputs.size() == 2 && op.attrs.Int("axis") == 0) return LookUp(op, 0);
    if (!packs_) return {};
    if (op.def == ops::kMatMul) return Multiply(op);
    // The other forms lower by the sizes of a run.
    const bool is_plain = IsIntegerProduct(op.def) &&
                          op.inputs[1]->rank() == (type == "integer_conv" ? 4 : 2) &&
                          op.inputs[2]->rank() == 0;
    return is_plain && Constant(op.inputs[1]) && Constant(op.inputs[3])
               ? op.def->lowering(InputsOf(op), op.attrs).front()
               : Value();
  }

  Value Multiply(const Op& op) {
    const auto [widening, flipped] = Widened(op.inputs[1]);
    if (widening == nullptr || op.attrs.Bool("transpose_x") ||
        op.inputs[0]->dtype != DType::kFloat32)
      return {};
    const Value x = program_.ValueOf(op.inputs[0]);
    const bool transposed = flipped != op.attrs.Bool("transpose_y");
    const Tensor codes = Constant(widening->inputs[0]);
    const bool is_cast = widening->def == ops::kCast;
    if (!is_cast && (!transposed || codes.shape().back() % ItemSize(DType::kInt32) != 0)) return {};
    const CompressedWeights& weights = Compressed(*widening, transposed);
    if (is_cast) return weights.Multiply(x);
    const int64_t block = codes.shape().back() * 8 / widening->attrs.Int("bits");
    const auto rounded = rounded_.find(op.inputs[0]);
    const bool rounds = rounded != rounded_.end() && rounded->second->attrs.Int("block") == block &&
                        CompressedMatrix::CanRound(block);
    return weights.Multiply(rounds ? program_.ValueOf(rounded->second->inputs[0]) : x, rounds);
  }

  // Layers that share their weights get one packed form.
  const CompressedWeights& Compressed(const Op& widening, bool transposed) {
    std::vector<Tensor> in;
    std::string key = Str(transposed, widening.attrs);
    for (const Var* input : widening.inputs) {
      const Tensor& value = in.emplace_back(Constant(input));
      key += value.size() == 1 ? Str(' ', std::hexfloat, value.At<double>(0))
                               : Str(' ', static_cast<const void*>(value.data()), value.type());
    }
    CompressedWeights& weights = compressed_[key];
    if (!weights.constants.empty()) return weights;
    return weights =
               widening.def == ops::kCast
                   ? CompressedWeights::OfHalves(in[0], transposed)
                   : CompressedWeights::OfBlocks(in[0], in[1], in[2], widening.attrs.Int("bits"),
                                                 widening.attrs.Int("depth"));
  }

  // Looks up the rows first, and widens only those.
  Value LookUp(const Op& op, int table) const {
    const auto [widening, transposed] = Widened(op.inputs[table]);
    if (widening == nullptr || transposed) return {};
    Values inputs = InputsOf(op);
    const Value ids = inputs[1 - table];
    const Size count = Product(SizesOf(ids));
    Values parts = InputsOf(*widening);
    for (Value& part : parts) {
      if (part.rank() == 0) continue;
      Sizes shape = SizesOf(part);
      inputs[table] = part.rank() == 2
                          ? part
                          : program_.Constant(Tensor::Share(
                                {part.dtype(), {part.shape()[0], part.shape().Count(1, 3)}},
                                Constant(&VarOf(part)).storage()));
      shape[0] = count;
      part = program_.Emit(*op.def, inputs, op.attrs).front();
      if (widening->def != ops::kCast) part = Reshape(part, shape);
    }
    const Value rows = program_.Emit(*widening->def, parts, widening->attrs).front();
    Sizes shape = SizesOf(ids);
    shape.push_back(op.inputs[table]->shape[1]);
    return widening->def == ops::kCast ? rows : Reshape(rows, shape);
  }

  Program& program_;
  DefUse def_use_;
  bool packs_;
  std::unordered_map<const Var*, Tensor> constants_;
  std::unordered_map<const Var*, WidenedMatrix> widened_;
  std::unordered_map<const Var*, const Op*> rounded_;  // The results of round_in_blocks.
  std::unordered_map<std::string, CompressedWeights> compressed_;
};

}  // namespace

void ReadNarrowWeights(Program& program, const std::vector<std::string>& fetches, Target target) {
  NarrowReader(program, fetches, target).Rewrite(program.root());
}

}  // namespace oarlock::inference
