// Replaces the constant right operands of matrix products by their packed form, and frees each
// original as soon as it is packed. So a weight is held once, even while the model loads:
//
//   w = constant                          p = constant, computed as pack(transpose(w))
//   e = embedding(ids, w)          =>     e = embedding(ids, transpose(from_panels(p)))
//   y = matmul(h, transpose(w))           y = matmul(h, from_panels(p))
#include <array>
#include <deque>
#include <unordered_map>
#include <utility>

#include "executor/predictor/native/fold.h"
#include "framework/passes/def_use.h"
#include "framework/program/handles.h"
#include "operators/cpu/product/product_kernel.h"
#include "operators/math/panels.h"

namespace oarlock::inference {
namespace {

// A plan packs a smaller matrix by itself.
constexpr int64_t kLeastPackedElements = 1024;
// The originals' pages go back to the system after this many bytes have been packed.
constexpr int64_t kBytesBetweenTrims = 16 << 20;

struct MatrixRead {
  Op* op;
  int input;
  bool transposed;  // Whether the op wants the transpose of the constant.
  bool is_product;
};

struct ConstantMatrix {
  Tensor value;
  std::vector<Op*> definitions;
  std::vector<MatrixRead> reads;
  bool has_other_reads = false;

  bool IsMultiplied(bool transposed) const {
    return std::ranges::any_of(reads, [&](const MatrixRead& read) {
      return read.is_product && read.transposed == transposed;
    });
  }
  Operand As(bool transposed) const {
    Operand matrix{0, value.size(), value.dtype(), Layout::Dense(value.shape())};
    if (transposed) {
      std::swap(matrix.layout.shape[0], matrix.layout.shape[1]);
      std::swap(matrix.layout.strides[0], matrix.layout.strides[1]);
    }
    return matrix;
  }
};

class MatrixPacker {
 public:
  MatrixPacker(Program& program, const std::vector<std::string>& fetches, Isa isa)
      : program_(program), isa_(isa), def_use_(program, fetches) {
    FindReads(program.root(), false);
    for (const std::string& name : fetches) NoteOtherRead(program.FindVar(name));
  }

  void Run() {
    // One allocation holds them all, so that small matrices get huge pages too.
    int64_t total = 0;
    ForEachForm([&](ConstantMatrix& matrix, bool transposed) {
      total += RoundUp(cpu::PanelsType(matrix.As(transposed), isa_).Bytes(), kAlignment);
    });
    if (total == 0) return;
    memory_ = Allocate(total);
    ForEachForm([&](ConstantMatrix& matrix, bool transposed) { Pack(matrix, transposed); });
    ReturnFreedMemory();
    for (const auto& block : program_.blocks()) {
      for (auto& op : std::exchange(block->ops, {})) {
        for (Op& added : before_[op.get()]) program_.Adopt(*block, std::move(added));
        block->ops.push_back(std::move(op));
      }
    }
  }

 private:
  struct View {
    ConstantMatrix* matrix;
    bool transposed;
  };

  template <class Visit>
  void ForEachForm(const Visit& visit) {
    for (ConstantMatrix& matrix : matrices_) {
      for (const bool transposed : {false, true}) {
        if (matrix.IsMultiplied(transposed)) visit(matrix, transposed);
      }
    }
  }

  void NoteOtherRead(const Var* var) {
    if (const auto found = views_.find(var); found != views_.end())
      found->second.matrix->has_other_reads = true;
  }

  // Notes an op that gives a constant matrix or its transpose, and returns whether it is one.
  bool NoteView(Op& op) {
    if (op.outputs.size() != 1 || !def_use_.IsSingleAssignment(op.outputs[0])) return false;
    if (IsMatrixTranspose(op) && views_.contains(op.inputs[0])) {
      const View inner = views_.at(op.inputs[0]);
      views_[op.outputs[0]] = {inner.matrix, !inner.transposed};
      return true;
    }
    const Tensor value = ConstantOf(op);
    if (!value || !IsFloat(value.dtype()) || IsStorageType(value.dtype()) ||
        value.type().rank() != 2 || value.size() < kLeastPackedElements ||
        std::ranges::min(value.shape()) < 2)
      return false;
    ConstantMatrix*& matrix = by_address_[value.data()];
    if (matrix == nullptr || matrix->value.type() != value.type())
      matrix = &matrices_.emplace_back(ConstantMatrix{value});
    matrix->definitions.push_back(&op);
    views_[op.outputs[0]] = {matrix, false};
    return true;
  }

  // A StaticRNN's matrices stay as they are, since the compiler splits them.
  void FindReads(Block& block, bool in_step) {
    for (const auto& op : block.ops) {
      if (NoteView(*op)) continue;
      const std::string& type = op->def->name;
      block_of_[op.get()] = &block;
      for (int i = 0; i < std::ssize(op->inputs); ++i) {
        const auto found = views_.find(op->inputs[i]);
        if (found == views_.end()) continue;
        const auto [matrix, transposed] = found->second;
        if (!in_step && i == 1 && type == "matmul") {
          matrix->reads.push_back({op.get(), i, transposed != op->attrs.Bool("transpose_y"), true});
        } else if (!in_step &&
                   (type == "embedding" ? i == 1
                                        : i == 0 && type == "index" && op->inputs.size() == 2 &&
                                              op->attrs.Int("axis") == 0)) {
          matrix->reads.push_back({op.get(), i, !transposed, false});
        } else {
          matrix->has_other_reads = true;
        }
      }
      if (op->body != nullptr) FindReads(*op->body, true);
      for (Block* inner : op->blocks) FindReads(*inner, in_step);
    }
    for (const Var* result : block.results) NoteOtherRead(result);
  }

  // Writes an op that is to run just before `reader`, and returns its output.
  Var* Insert(const Op& reader, const OpDef& def, std::vector<Var*> inputs, Attrs attrs,
              const TensorType& type) {
    Var* const output = &program_.AddTemporary(*block_of_.at(&reader), def.name, {type});
    before_[&reader].push_back({.def = &def,
                                .inputs = std::move(inputs),
                                .outputs = {output},
                                .attrs = std::move(attrs),
                                .id = reader.id,
                                .source = reader.source});
    return output;
  }

  void Pack(ConstantMatrix& matrix, bool transposed) {
    const Operand source = matrix.As(transposed);
    const TensorType type = cpu::PanelsType(source, isa_);
    const Tensor panels = Tensor::Share(type, {memory_, memory_.get() + used_});
    RunAlone(*cpu::MakePackKernel(source, 1, isa_), std::array{matrix.value.data(), panels.data()},
             /*flushes=*/false);

    const int64_t rows = source.shape()[0];
    const int64_t columns = source.shape()[1];
    const bool is_last = transposed || !matrix.IsMultiplied(true);
    for (const auto& [op, input, wants_transpose, is_product] : matrix.reads) {
      if (wants_transpose != transposed) {
        matrix.has_other_reads |= !matrix.IsMultiplied(wants_transpose);
        continue;
      }
      Var* read = Insert(*op, *ops::kConstant, {}, {{"value", panels}}, type);
      read = Insert(*op, FromPanels(), {read}, {{"rows", rows}, {"columns", columns}},
                    {type.dtype, {rows, columns}});
      if (is_product) op->attrs.Set("transpose_y", false);
      op->inputs[input] = is_product ? read
                                     : Insert(*op, *ops::kTranspose, {read}, {{"perm", Ints{1, 0}}},
                                              {type.dtype, {columns, rows}});
    }
    if (is_last && !matrix.has_other_reads) {
      for (Op* op : matrix.definitions) {
        op->attrs = op->def->defaults;  // Nothing reads it now, so pruning will remove it.
        op->outputs[0]->known = {};
      }
      matrix.value = {};
    }
    const int64_t before = std::exchange(used_, used_ + RoundUp(type.Bytes(), kAlignment));
    if (used_ / kBytesBetweenTrims > before / kBytesBetweenTrims) ReturnFreedMemory();
  }

  Program& program_;
  Isa isa_;
  DefUse def_use_;
  std::deque<ConstantMatrix> matrices_;
  std::unordered_map<const std::byte*, ConstantMatrix*> by_address_;
  std::unordered_map<const Var*, View> views_;
  std::unordered_map<const Op*, Block*> block_of_;
  std::unordered_map<const Op*, std::vector<Op>> before_;
  std::shared_ptr<std::byte> memory_;
  int64_t used_ = 0;
};

}  // namespace

bool IsMatrixTranspose(const Op& op) {
  return op.def == ops::kTranspose && op.attrs.Get<Ints>("perm") == Ints{1, 0};
}

void PackMatrices(Program& program, const std::vector<std::string>& fetches, Isa isa) {
  MatrixPacker(program, fetches, isa).Run();
}

}  // namespace oarlock::inference
