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

#include "framework/kernel.h"
#include "framework/place.h"
#include "framework/reference_kernel.h"
#include "framework/value.h"

namespace oarlock {

struct Op;

// What passes may ask about an operator. No pass keeps a list of names.
enum Trait : uint16_t {
  kElementwise = 1 << 0,  // Broadcasts its inputs, and maps each position alone.
  kReduction = 1 << 1,    // Folds the axes [begin, end) of its one input to size 1.
  kProduct = 1 << 2,      // The matrix product.
  kJoin = 1 << 3,         // Lays its inputs side by side along `axis`.
  kMovesData = 1 << 4,    // Each output element is a copy of an input element.
  kCostly = 1 << 5,       // Worth batching, and not worth computing twice.
  kCanFail = 1 << 6,      // Its kernel rejects some data.
  kHasEffects = 1 << 7,   // Acts outside the program: never pruned, merged or reordered.
  kLoop = 1 << 8,         // Runs a block once per step; see Op::body.
  kRunningSum = 1 << 9,   // Adds a step's term to a loop's state, in an order that is free.
  kLinear =
      1 << 10,  // Of sums, it gives the sum of what it gives of each term. So does kMovesData.
  kDenseInputs = 1 << 11,  // Its tuned kernel reads no strides, so a plan copies a view first.
  kChooses = 1 << 12,      // Runs one of its blocks, whose results are its outputs; see Op::blocks.
  kRepeats = 1 << 13,      // Runs its block as often as the data say; see Op::blocks.
  kDraws = 1 << 14,        // It draws random numbers, which takes long: backward keeps what it can.
  kCollective = 1 << 15,   // All ranks must run it together.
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
// The same for an op with Op::blocks, which it checks against the inputs.
using BlockRule = std::function<std::vector<ValueInfo>(const Op&)>;
// Writes the ops that a composite stands for. Any size may be unknown, unless it has a shape rule.
using Lowering = std::function<Values(Inputs, const Attrs&)>;
// The output as a layout over the first input's buffer, or nothing if that must be dense first.
using ViewRule =
    std::function<std::optional<Layout>(const Layout&, Inputs, const Attrs&, const Shape& output)>;
// From the outputs' gradients to the inputs'. Either may be no value, which stands for zero.
using GradientRule = std::function<Values(const Forward&, Inputs)>;

// Writes the op for all steps of a loop at once. Where `has_steps` is set, an input has gained the
// steps as its first axis, as `output` has.
using BatchRule = std::function<Value(Inputs, const Attrs&, const std::vector<bool>& has_steps,
                                      const Shape& output)>;
inline constexpr int kAnyInput = -1;

inline constexpr int kAnyNumber = std::numeric_limits<int>::max();

struct OpDef {
  std::string name;
  int min_inputs = 1;
  int max_inputs = 1;
  Attrs defaults;
  unsigned traits = 0;
  // The input that holds sizes, whose elements a plan must know.
  std::optional<int> size_input;
  ShapeRule shape_rule;
  BlockRule block_rule;
  Lowering lowering;
  ViewRule view;
  GradientRule gradient;
  BatchRule batch;
  int batch_input = kAnyInput;  // The one input that may change from step to step.
  ReferenceFunction reference;
  std::map<Device, KernelFactory> kernels;
  // Changes the op for a test clone.
  std::function<void(Op&)> for_test;

  bool Is(unsigned trait) const { return (traits & trait) != 0; }
  // Checks the number of inputs and the attributes, and returns these complete and in order.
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
  Define& Infer(ShapeRule rule);
  Define& Blocks(BlockRule rule);
  Define& Lower(Lowering lowering);
  Define& View(ViewRule rule);
  Define& Batch(int input, BatchRule rule);
  // For an op that needs no change to take that input with one more axis.
  Define& Batch(int input);
  Define& Reference(ReferenceFunction function);
  Define& Kernel(Device device, KernelFactory factory);
  Define& ForTest(std::function<void(Op&)> change);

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
Define Composite(std::string name, Value (*lowering)(Value, const Attrs&));
Define Composite(std::string name, Value (*lowering)(Value, Value, const Attrs&));
Define Composite(std::string name, Value (*lowering)(Inputs, const Attrs&));
Define Composite(std::string name, Values (*lowering)(Inputs, const Attrs&));

// Adds an operator to the registry when the library loads.
struct Registered {
  Registered(const Define& define);  // NOLINT(google-explicit-constructor)
};

// Loads a shared library of such statements for good, and returns the names that it defines. If one
// is taken, none is added. No other thread may build or run a program meanwhile.
std::vector<std::string> LoadOpLibrary(const std::string& path);

const OpDef& FindOp(std::string_view name);
// In order of name.
std::vector<const OpDef*> AllOps();

}  // namespace oarlock
