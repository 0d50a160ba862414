// Random numbers. A key, one int64, stands for an endless row of them; the element's index picks
// one. So they need no order among ops or threads, and a gradient can draw the same ones again.
#include <cmath>
#include <numbers>

#include "framework/program.h"
#include "framework/random_state.h"
#include "operators/control_flow/blocks.h"
#include "operators/cpu/row_kernels.h"
#include "operators/distributed/communicator.h"
#include "operators/math/elementwise.h"
#include "operators/random/philox.h"

namespace oarlock {
namespace {

const TensorType kStateType = {DType::kInt64, {2}};

// The high half of the counter is 0 for numbers, so derived keys never repeat them.
int64_t DeriveKey(int64_t key, int64_t low, int64_t stream) {
  const PhiloxWords words = Philox(key, low, ~static_cast<uint64_t>(stream));
  return static_cast<int64_t>(uint64_t{words[1]} << 32 | words[0]);
}

ValueInfo KeyType(Inputs in, const Attrs&) {
  Require(in[0].info() == kStateType, "the random state must be ", kStateType);
  return {{DType::kInt64, {}}};
}

void KeyReference(Arrays in, const DenseArray& out, const Attrs& attrs) {
  const auto state = AsVector<int64_t>(in[0]);
  *out.data<int64_t>() = DeriveKey(state[0], state[1], attrs.Int("stream"));
}

void UseTestState(Op& op) {
  op.inputs[0] =
      &VarOf(op.inputs[0]->block->program->Persistable(std::string(kTestRandomState), kStateType));
}

const OpDef kKeyOfState =
    Primitive("random_key", KeyType).Attr("stream", 0).Reference(KeyReference).def();

// The ranks keep one random state, and each draws by a seed of its own. Rank 0 draws what a process
// that is alone does.
Value KeyOfRank(Value state, const Attrs& attrs) {
  constexpr int64_t kSeedStride = 0x5851F42D4C957F2D;  // Far from any seeds that people choose.
  Builder& builder = state.builder();
  if (const int64_t rank = distributed::Rank(); rank > 0)
    state = state + builder.Constant(Tensor::Of<int64_t>({2}, {rank * kSeedStride, 0}));
  return builder.Emit(kKeyOfState, Values{state}, attrs).front();
}

const Registered kRandomKey =
    Composite("random_key", KeyOfRank).Attr("stream", 0).NoGradient().ForTest(UseTestState);

// A new key from a key and a number, such as a loop's step.
const Registered kFoldKey = Binary<Accepts::kIntegers>(
    ElementwiseOp::kFoldKey, [](int64_t key, int64_t number) { return DeriveKey(key, number, 0); });

// (keys, shape): for each key, that shape of numbers in [0, 1).
ValueInfo UnitType(Inputs in, const Attrs& attrs) {
  RequireType(in[0].dtype() == DType::kInt64, "a random key must be int64");
  Check(attrs.Type("dtype"), Accepts::kFloats);
  Shape shape = ShapeFrom(in[1]);
  shape.insert(shape.begin(), in[0].shape().begin(), in[0].shape().end());
  return {{attrs.Type("dtype"), shape}};
}

void UnitReference(Arrays in, const DenseArray& out, const Attrs&) {
  VisitFloat(out.dtype, [&]<class T>(T) {
    auto rows = AsTable<T>(out, in[0].size, out.size / in[0].size);
    for (int64_t row = 0; row < rows.rows(); ++row) {
      const int64_t key = in[0].data<int64_t>()[row];
      for (int64_t i = 0; i < rows.cols(); ++i) {
        rows(row, i) = Unit<T>(Philox(key, i / kUnitsPerCounter<T>, 0), i % kUnitsPerCounter<T>);
      }
    }
  });
}

const Registered kRandomUnit = Primitive("random_unit", UnitType)
                                   .Arity(2)
                                   .Attr("dtype", TypeAttr(DType::kFloat32))
                                   .SizeInput(1)
                                   .Traits(kCostly | kRandom)
                                   .Batch(0)
                                   .Reference(UnitReference)
                                   .Kernel(Device::kCpu, cpu::MakeRandomUnitKernel);

Value Units(Value key, Value shape, const Attrs& attrs) {
  return Call("random_unit", {key, shape}, {{"dtype", attrs.String("dtype")}});
}

// Rounding could reach the upper bound, which is not part of the range.
Value DrawUniform(Value key, Value shape, const Attrs& attrs) {
  const double low = attrs.Float("min");
  const double high = attrs.Float("max");
  Require(low <= high, "min, ", low, ", is above max, ", high);
  const Value units = Units(key, shape, attrs);
  const double last = VisitFloat(units.dtype(), [&]<class T>(T) -> double {
    Require(std::isfinite(static_cast<T>(high) - static_cast<T>(low)), "the range from ", low,
            " to ", high, " is too wide for ", units.dtype());
    return std::nextafter(static_cast<T>(high), static_cast<T>(low));
  });
  return Minimum(units * (high - low) + low, last);
}

const Registered kUniform = Composite("uniform", DrawUniform)
                                .Attr("min", -1.0)
                                .Attr("max", 1.0)
                                .Attr("dtype", TypeAttr(DType::kFloat32));

// By Box and Muller's transform.
Value DrawNormal(Value key, Value shape, const Attrs& attrs) {
  Require(attrs.Float("std") >= 0, "std cannot be ", attrs.Float("std"));
  const Value radius = Sqrt(-2 * Log(1 - Units(key, shape, attrs)));
  const Value angle =
      Units(Call("fold_key", Term::Pair(key, -1)), shape, attrs) * (2 * std::numbers::pi);
  return radius * Cos(angle) * attrs.Float("std") + attrs.Float("mean");
}

const Registered kNormal = Composite("normal", DrawNormal)
                               .Attr("mean", 0.0)
                               .Attr("std", 1.0)
                               .Attr("dtype", TypeAttr(DType::kFloat32));

}  // namespace

Value RandomKey(Program& program) {
  const Value state = program.Persistable(std::string(kRandomState), kStateType);
  return KeyOfThisStep(Call("random_key", {state}, {{"stream", program.next_op_id()}}));
}

}  // namespace oarlock
