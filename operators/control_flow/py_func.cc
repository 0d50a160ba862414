// The `py_func` op calls a host function. Its inputs are a key, the sizes of each output, and then
// the arguments. A size of -1 is decided by the function.
//
// The results are put in the run's store under the key, which differs for each op and step. A
// replay reads them from there instead of calling the function again.
#include <algorithm>
#include <deque>
#include <random>
#include <utility>

#include "framework/bools.h"
#include "framework/platform/float_mode.h"
#include "framework/platform/fork.h"
#include "framework/platform/thread.h"
#include "framework/program/frozen_costs.h"
#include "framework/program/inference.h"
#include "operators/control_flow/blocks.h"
#include "operators/control_flow/host.h"
#include "operators/control_flow/stored.h"
#include "operators/ops.h"

namespace oarlock {
namespace {

// Special values of the attribute "gradient", which otherwise holds a function's number.
constexpr int64_t kNoGradient = 0;
constexpr int64_t kIsGradient = -1;

class HostFunctions {
 public:
  static HostFunctions& Get() {
    static HostFunctions functions;
    return functions;
  }

  int64_t Add(HostFunction function) {
    const auto lock = LockTables();
    functions_.push_back(std::move(function));
    return first_ + std::ssize(functions_) - 1;
  }

  const HostFunction& Find(int64_t number) {
    const auto lock = LockTables();
    if (number < first_ || number - first_ >= std::ssize(functions_)) {
      Fail(ErrorKind::kState,
           "its function exists only in the process that built it, since a saved program holds no "
           "code");
    }
    return functions_[number - first_];
  }

 private:
  std::deque<HostFunction> functions_;
  // Random, so that a number from another process finds nothing.
  int64_t first_ = (int64_t{std::random_device()()} << 30) + 1;
};

void CallFunction(std::vector<Tensor> in, const Tensor& out, const Attrs& attrs, RunStore& store) {
  const auto key = in[0].At<int64_t>(0);
  out.elements<int64_t>()[0] = key;
  if (attrs.Bool("replayed")) return;
  in.erase(in.begin());
  const FloatMode standard;  // The function may change the mode.
  const UsersSignalMask signals;
  std::vector<Tensor> results = HostFunctions::Get().Find(attrs.Int("function"))(in);
  std::ranges::transform(results, results.begin(), WithPlainBools);
  store.Put(key, std::move(results));
}

// Maps (key, arguments...) to the key. Even a replay counts as having effects, so that it is
// ordered after the real call.
const OpDef kCall =
    Primitive("py_func", [](Inputs, const Attrs&) { return ValueInfo{{DType::kInt64, {}}}; })
        .Arity(1, kAnyNumber)
        .Attr("function", 0)
        .ReplayFlag("replayed")
        .Traits(kHasEffects | kCanFail)
        .Kernel(Device::kCpu, StoreKernel(CallFunction, frozen::kHostCallNanoseconds))
        .def();

Values CallAndFetch(Inputs in, const Attrs& attrs) {
  const Ints& types = attrs.Get<Ints>("dtypes");
  Require(in.size() > types.size() && TensorType(in[0].info()) == TensorType{DType::kInt64, {}},
          "it takes a key and the sizes of each output");
  Values inputs(in.begin() + std::ssize(types), in.end());
  inputs[0] = in[0];
  if (attrs.Bool("replayed")) inputs.resize(1);
  const Value key = in[0].builder().Emit(
      kCall, inputs,
      {{"function", attrs.Int("function")}, {"replayed", attrs.Bool("replayed")}})[0];

  Ints ranks;
  for (const Value sizes : in.subspan(1, types.size()))
    ranks.push_back(std::ssize(KnownElements(sizes)));
  Values outputs;
  int64_t position = 0;
  for (int i = 0; i < std::ssize(types); position += ranks[i++]) {
    Value sizes = in[i + 1];
    if (const Ints asked = KnownElements(sizes); std::ranges::count(asked, -1) > 0) {
      const Value actual = StoredSizes(key, ranks);
      Sizes filled;
      for (const int64_t size : asked) {
        const int64_t at = position + std::ssize(filled);
        filled.push_back(size >= 0 ? Size(size) : Size(Slice(actual, 0, at, at + 1)));
      }
      sizes = Vector(key.builder(), filled);
    }
    Require(types[i] >= 0 && types[i] < std::ssize(kDTypes), "the type of an output is not known");
    outputs.push_back(Stored(key, i, kDTypes[types[i]], sizes));
  }
  return outputs;
}

// The position of each value's type in kDTypes.
Ints TypesOf(const Values& values) {
  Ints types;
  for (const Value value : values)
    types.push_back(std::ranges::find(kDTypes, value.dtype()) - kDTypes.begin());
  return types;
}

// Derives a key for the next op of the program, from `from` and that op's id.
Value NewKey(Value from) {
  return Call("fold_key", Term::Pair(from, ProgramOf(from).next_op_id()));
}

Values CallGradient(const Forward& op, Inputs dy) {
  const int64_t function = op.attrs().Int("gradient");
  if (function == kNoGradient) return {};
  if (function == kIsGradient) {
    throw Blame({ErrorKind::kUnsupported, "its backward function has no gradient"}, op.op());
  }
  const Values arguments(op.inputs().begin() + 1 + std::ssize(dy), op.inputs().end());
  Values inputs = {NewKey(op.input())};
  for (const Value argument : arguments) inputs.push_back(ShapeOf(argument));
  int64_t position = 0;
  for (const Values& values : {arguments, op.outputs()}) {
    for (const Value value : values) {
      if (std::ranges::count(op.attrs().Get<Ints>("skipped"), position++) == 0)
        inputs.push_back(value);
    }
  }
  for (size_t i = 0; i < dy.size(); ++i)
    inputs.push_back(dy[i] ? dy[i] : ZerosLike(op.outputs()[i]));

  Values gradients =
      CallMany("py_func", inputs,
               {{"function", function}, {"gradient", kIsGradient}, {"dtypes", TypesOf(arguments)}});
  gradients.insert(gradients.begin(), 1 + dy.size(), Value());
  return gradients;
}

const Registered kPyFunc = Composite("py_func", CallAndFetch)
                               .Arity(1, kAnyNumber)
                               .Attr("function", 0)
                               .Attr("gradient", kNoGradient)
                               .Attr("skipped", Ints{})
                               .Attr("dtypes", Ints{})
                               .ReplayFlag("replayed")
                               .Traits(kHasEffects)
                               .Gradients(CallGradient);

}  // namespace

void CallHost(Program& program, HostFunction function, const Values& arguments,
              const Values& outputs, HostGradient gradient) {
  Values inputs = {
      KeyOfThisStep(NewKey(program.Constant(Tensor::Scalar(DType::kInt64, int64_t{0}))))};
  for (const Value output : outputs)
    inputs.push_back(program.Constant(Tensor::Of<int64_t>({output.rank()}, output.shape())));
  inputs.insert(inputs.end(), arguments.begin(), arguments.end());
  HostFunctions& functions = HostFunctions::Get();
  program.Append(
      FindOp("py_func"), VarsOf(inputs),
      {{"function", functions.Add(std::move(function))},
       {"gradient", gradient.function ? functions.Add(std::move(gradient.function)) : kNoGradient},
       {"skipped", gradient.skipped},
       {"dtypes", TypesOf(outputs)}},
      VarsOf(outputs));
}

}  // namespace oarlock
