// The operator registry. An operator is defined in one place, by one statement:
//
//   const Registered kSoftmax = Composite("softmax", Softmax).Attr("axis", -1).Gradient(...);
//
// A primitive has a shape rule and a reference kernel, or is a view. A composite is a function that
// writes other ops; its shape rule, kernels and, unless it has its own, gradient follow from them.
// One with a shape rule may also bring a tuned kernel, and then its lowering is the reference.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "framework/place.h"
#include "framework/program/kernel.h"
#include "framework/program/reference_kernel.h"
#include "framework/program/value.h"

namespace oarlock {

enum class ElementwiseOp : uint8_t;
struct Op;

// The properties that passes may ask an operator for. See also program/handles.h.
enum Trait : int32_t {
  kElementwise = 1 << 0,  // Broadcasts its inputs, and maps each position alone.
  kReduction = 1 << 1,    // Reduces the axes [begin, end) of its one input to size 1.
  kMovesData = 1 << 2,    // Each output element is a copy of an input element.
  kLinear = 1 << 3,       // f(a + b) is f(a) + f(b). kMovesData implies it.
  kCostly = 1 << 4,       // Worth batching, and not worth computing twice.
  kCanFail = 1 << 5,      // Its kernel rejects some data.
  kHasEffects = 1 << 6,   // Acts outside the program: never pruned, merged or reordered.
  kLoop = 1 << 7,         // Runs a block once per step; see Op::body.
  kDenseInputs = 1 << 8,  // Its tuned kernel reads no strides, so a plan copies a view first.
  kRandom = 1 << 9,       // Draws random numbers, which takes long, so backward keeps what it can.
  kCollective = 1 << 10,  // All ranks must run it together.
  // Its arithmetic flushes subnormal inputs and results to zero; see platform/float_mode.h.
  kFlushes = 1 << 11,
  // Finite inputs give finite results and derivatives, short of overflow. kLinear and kMovesData
  // imply it.
  kBounded = 1 << 12,
  // It is not widened (program/widen.h). kMovesData implies it.
  kTakesStorageTypes = 1 << 13,
};

// What a variable may hold, for passes/masks.h. Each level includes those before it.
enum class Contents : uint8_t {
  kFixed,     // It depends only on weights and constants, and so has no padding.
  kFinite,    // It depends on the data, but is finite in masked places too.
  kAnything,  // A masked place may hold NaN or an infinity.
};

// A forward op, as its gradient rule sees it.
class Forward {
 public:
  Forward(const Op& op, Values inputs, Values outputs, std::vector<bool> wanted)
      : op_(op),
        inputs_(std::move(inputs)),
        outputs_(std::move(outputs)),
        wanted_(std::move(wanted)) {}

  const Op& op() const { return op_; }
  const Attrs& attrs() const;
  // The inputs, followed by the outer values that the op's blocks read.
  const Values& inputs() const { return inputs_; }
  Value input(int index = 0) const { return inputs_[index]; }
  const Values& outputs() const { return outputs_; }
  Value output() const { return outputs_.front(); }
  bool Wants(int input) const { return wanted_[input]; }

 private:
  const Op& op_;
  Values inputs_;
  Values outputs_;
  std::vector<bool> wanted_;
};

// Gives the output's type, or throws the reason why there is none. Any size may be unknown.
using ShapeRule = std::function<ValueInfo(Inputs, const Attrs&)>;
// The same for several outputs.
using ShapeRules = std::function<std::vector<ValueInfo>(Inputs, const Attrs&)>;
// The same for an op with Op::blocks, which it checks against the inputs.
using BlockRule = std::function<std::vector<ValueInfo>(const Op&)>;
// Writes the ops that a composite stands for. Any size may be unknown, unless the composite has a
// shape rule: then it is lowered only in a plan.
using Lowering = std::function<Values(Inputs, const Attrs&)>;
// Returns the output as a layout over the first input's buffer, or nothing if that input must first
// be made dense.
using ViewRule =
    std::function<std::optional<Layout>(const Layout&, Inputs, const Attrs&, const Shape& output)>;
// Maps the outputs' gradients to the inputs' gradients. In both, an empty Value stands for zero.
using GradientRule = std::function<Values(const Forward&, Inputs)>;

// Writes the op for all steps of a loop at once. Each input for which `has_steps` is set has gained
// a first axis for the steps, and so has the shape `output`.
using BatchRule = std::function<Value(Inputs, const Attrs&, const std::vector<bool>& has_steps,
                                      const Shape& output)>;
inline constexpr int kAnyInput = -1;

inline constexpr int kAnyNumber = std::numeric_limits<int>::max();

// Declares that an output is an input with some elements changed. The kernel finds the input's
// elements already in the output, and updates them in place. A plan gives both the same memory if
// nothing reads the input later, and otherwise copies the input first.
struct Alias {
  int output;
  int input;
  // If set, only the rows whose int64 indices this input holds can change.
  std::optional<int> rows;
};

struct OpDef {
  std::string name;
  int min_inputs = 1;
  int max_inputs = 1;
  Attrs defaults;
  unsigned traits = 0;
  // The input that holds sizes, whose elements a plan must know.
  std::optional<int> size_input;
  // The elementwise function that the op computes or, with kReduction, combines elements with. Only
  // ops that have one can be fused.
  std::optional<ElementwiseOp> elementwise;
  std::vector<Alias> aliases;
  ShapeRules shape_rule;
  BlockRule block_rule;
  Lowering lowering;
  ViewRule view;
  GradientRule gradient;
  BatchRule batch;
  int batch_input = kAnyInput;  // The one input that `batch` allows to vary between steps.
  ReferenceFunctions reference;
  std::map<Device, KernelFactory> kernels;
  // Changes the op for a test clone.
  std::function<void(Op&)> for_test;
  // Fits the attributes of an op with blocks to the outputs that pruning has left it.
  std::function<void(Op&)> after_pruning;
  // For an op with effects that can be replayed: the bool attribute that marks a replay. See
  // passes/replay.h.
  std::optional<std::string> replay_flag;
  // The last three serve passes/masks.h.
  // Whether the op masks its inputs: it ignores some of their elements, chosen by data.
  std::function<bool(const Op&)> masks;
  // What the op's results may hold, where the default that follows from kBounded is wrong.
  std::function<Contents(const Op&)> contents;
  // For an op that multiplies a gradient by its other input, this rewrites the op so that a
  // gradient of 0 gives 0, whatever the other input holds.
  std::function<void(Op&, int gradient_input)> keep_zeros;

  bool Is(unsigned trait) const { return (traits & trait) != 0; }
  // Whether it runs as one kernel on this target. If not, it is a composite that is lowered there.
  bool IsKernel(Inputs inputs, Target target) const;
  // Checks the number of inputs and the attributes. Returns the attributes in their declared order,
  // with defaults filled in.
  Attrs Check(size_t inputs, const Attrs& given) const;
};

// Builds an OpDef.
class Define {
 public:
  explicit Define(std::string name) { def_.name = std::move(name); }

  Define& Arity(int inputs) { return Arity(inputs, inputs); }
  Define& Arity(int least, int most);
  Define& Attr(std::string_view name, oarlock::Attr default_value);
  Define& Traits(unsigned traits);
  Define& SizeInput(int input);
  Define& Computes(ElementwiseOp op);
  Define& Aliases(int output, int input, std::optional<int> rows = {});
  Define& Infer(ShapeRule rule);
  Define& Infer(ShapeRules rule);
  Define& Blocks(BlockRule rule);
  Define& Lower(Lowering lowering);
  Define& View(ViewRule rule);
  Define& Batch(int input, BatchRule rule);
  // The batch rule of an op that works unchanged when that input gains a first axis.
  Define& Batch(int input);
  Define& Reference(ReferenceFunction function);
  Define& Reference(ReferenceFunctions function);
  Define& Kernel(Device device, KernelFactory factory);
  Define& ForTest(std::function<void(Op&)> change);
  Define& AfterPruning(std::function<void(Op&)> change);
  // Sets OpDef::replay_flag, and declares a bool attribute of that name.
  Define& ReplayFlag(std::string name);
  Define& Masks(std::function<bool(const Op&)> condition = [](const Op&) { return true; });
  Define& Holds(std::function<Contents(const Op&)> rule);
  Define& KeepZeros(std::function<void(Op&, int gradient_input)> change);

  Define& Gradients(GradientRule rule);
  // For one output. The rule is asked for each input whose gradient is wanted.
  Define& Gradient(std::function<Value(const Forward&, Value dy, int input)> rule);
  // For one output, where only the first input has a gradient.
  Define& Gradient(std::function<Value(const Forward&, Value dy)> rule);
  // The outputs are constants as far as gradients go.
  Define& NoGradient();

  const OpDef& def() const { return def_; }

 private:
  OpDef def_;
};

Define Primitive(std::string name, ShapeRule rule);
Define Primitive(std::string name, ShapeRules rule);
Define Composite(std::string name, Value (*lowering)(Value, const Attrs&));
Define Composite(std::string name, Value (*lowering)(Value, Value, const Attrs&));
Define Composite(std::string name, Value (*lowering)(Inputs, const Attrs&));
Define Composite(std::string name, Values (*lowering)(Inputs, const Attrs&));

// Adds an operator to the registry when the library loads.
struct Registered {
  Registered(const Define& define);  // NOLINT(google-explicit-constructor)
};

// Loads a shared library of operator definitions, which is never unloaded, and returns the names
// that it defines. If any name is already taken, no operator is added. No other thread may build or
// run a program meanwhile.
std::vector<std::string> LoadOpLibrary(const std::string& path);

const OpDef& FindOp(std::string_view name);
// In order of name.
std::vector<const OpDef*> AllOps();

}  // namespace oarlock
