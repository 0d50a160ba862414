// Replaces constant filters by their packed form, where images of any ordinary size read that one
// form. So those weights are held once:
//
//   w = constant                       p = constant, computed as pack(w)
//   y = conv(x, w)             =>      y = conv(x, reshape(from_panels(p, transposed)))
//
// Plans pack the others, such as those for Winograd's method, and their originals stay.
#include <memory>
#include <unordered_map>
#include <utility>

#include "executor/predictor/native/fold.h"
#include "framework/passes/def_use.h"
#include "operators/cpu/image/convolution_kernel.h"
#include "operators/math/panels.h"
#include "operators/ops.h"

namespace oarlock::inference {
namespace {

// Smaller filters are not worth two more ops in each plan.
constexpr int64_t kLeastPackedWeights = 1 << 16;

// The kernel that the layer gets on a large image, or null.
std::unique_ptr<cpu::ImageConvolution> UsualKernel(const Op& layer, const Tensor& weights,
                                                   Isa isa) {
  constexpr int64_t kWindowsInImage = 16;
  constexpr int64_t kWidestWindow = 256;
  Shape w = weights.shape();
  const bool is_line = w.rank() == 3;
  if (is_line) w.push_back(1);
  // A single tap makes a matrix product.
  if (w.rank() != 4 || w.Count(2, 4) == 1 || layer.attrs.Int("groups") != 1) return nullptr;
  const Attrs attrs = FindOp("convolve").Check(2, WindowAttrs(layer.attrs));
  Shape x = {1, kUnknownSize, kUnknownSize, w[1]};
  const Window settings = PlaceWindow(x, w.Sub(2, 4), attrs);
  for (const int axis : {0, 1}) {
    const int64_t span = settings[axis].kernel * settings[axis].dilation;
    if (span > kWidestWindow) return nullptr;
    x[1 + axis] = is_line && axis == 1 ? 1 : kWindowsInImage * span;
  }
  const Window window = PlaceWindow(x, w.Sub(2, 4), attrs);
  const auto operand = [&](const Shape& shape) {
    return Operand{0, shape.Count(), weights.dtype(), Layout::Dense(shape)};
  };
  return cpu::MakePackedConvolution(
      {.def = &FindOp("convolve"),
       .attrs = attrs,
       .inputs = {operand(x), operand(w)},
       .outputs = {operand({1, window[0].output, window[1].output, w[0]})},
       .isa = isa},
      {});
}

}  // namespace

void PackFilters(Program& program, const std::vector<std::string>& fetches, Isa isa) {
  const DefUse def_use(program, fetches);
  std::unordered_map<const Var*, Op*> constants;
  CursorGuard cursor(program);
  for (auto& op : std::exchange(program.root().ops, {})) {
    if (ConstantOf(*op) && def_use.IsSingleAssignment(op->outputs[0]))
      constants[op->outputs[0]] = op.get();
    const auto found = op->def->name == "conv" ? constants.find(op->inputs[1]) : constants.end();
    if (found != constants.end() && def_use.reads(found->first) == 1) {
      const Tensor weights = ConstantOf(*found->second);
      const bool may_pack =
          weights.dtype() == DType::kFloat32 && weights.size() >= kLeastPackedWeights;
      const auto kernel = may_pack ? UsualKernel(*op, weights, isa) : nullptr;
      if (const Shape shape = kernel != nullptr ? kernel->panels() : Shape(); !shape.empty()) {
        const Tensor panels({weights.dtype(), shape});
        kernel->PackAhead(weights.data(), panels.data());
        program.cursor() = {&program.root(), op->role, op->source, true};
        const Attrs attrs = {
            {"rows", shape[1]}, {"columns", weights.shape()[0]}, {"transposed", true}};
        const Value matrix =
            program.Emit(FromPanels(), Values{program.Constant(panels)}, attrs).front();
        op->inputs[1] = &VarOf(Reshape(matrix, SizesOf(weights.shape())));
        // Nothing reads the original now, so pruning will remove it.
        found->second->attrs = found->second->def->defaults;
        found->second->outputs[0]->known = {};
      }
    }
    program.root().ops.push_back(std::move(op));
  }
  program.Touch();
}

}  // namespace oarlock::inference
