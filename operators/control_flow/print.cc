// Prints a value, or its gradient, or both, and gives it back.
#include <algorithm>
#include <iostream>
#include <sstream>
#include <unordered_map>
#include <utility>

#include "framework/platform/fork.h"
#include "operators/control_flow/host.h"
#include "operators/control_flow/stored.h"

namespace oarlock {
namespace {

std::function<void(const std::string&)>& Sink() {
  static std::function<void(const std::string&)> sink = [](const std::string& text) {
    std::cout << text << std::flush;
  };
  return sink;
}

// Whether to print this time. "first_n" limits how often the ops that share a "counter" print in
// this process, across runs and clones.
bool IsDue(const Attrs& attrs) {
  if (attrs.Int("first_n") <= 0) return true;
  static std::unordered_map<int64_t, int64_t> counts;
  const auto lock = LockTables();
  return ++counts[attrs.Int("counter")] <= attrs.Int("first_n");
}

void Write(const std::vector<Tensor>& in, const Tensor& out, const Attrs& attrs, const RunStore&) {
  out.elements<bool>()[0] = true;
  if (attrs.Bool("replayed") || !IsDue(attrs)) return;
  const Tensor& x = in[0];
  std::ostringstream text;
  if (!attrs.String("name").empty()) text << "Variable: " << attrs.String("name") << '\n';
  if (!attrs.String("message").empty()) text << "  - message: " << attrs.String("message") << '\n';
  if (attrs.Bool("shape")) text << "  - shape: " << x.shape() << '\n';
  if (attrs.Bool("dtype")) text << "  - dtype: " << x.dtype() << '\n';
  const int64_t most = attrs.Int("summarize");
  text << "  - data: [";
  for (int64_t i = 0; i < (most < 0 ? x.size() : std::min(most, x.size())); ++i) {
    text << (i == 0 ? "" : " ");
    IsFloat(x.dtype()) ? text << x.At<double>(i) : text << x.At<int64_t>(i);
  }
  text << "]\n";
  Sink()(text.str());
}

Define& WithPrintAttrs(Define&& define) {
  return define.Attr("name", "")
      .Attr("message", "")
      .Attr("shape", true)
      .Attr("dtype", true)
      .Attr("summarize", 20)
      .Attr("first_n", -1)
      .Attr("counter", 0)
      .Attr("forward", true)
      .Attr("backward", true)
      .ReplayFlag("replayed")
      .Traits(kHasEffects);
}

// The primitive that prints. Its output is a dummy bool, never empty, so that the kernel runs for
// an empty input too.
const OpDef kWrite =
    WithPrintAttrs(
        Primitive("print", [](Inputs, const Attrs&) { return ValueInfo{{DType::kBool, {}}}; }))
        .Kernel(Device::kCpu, StoreKernel(Write))
        .def();

Value Print(Value x, const Attrs& attrs) {
  if (attrs.Bool("forward") && !attrs.Bool("replayed")) x.builder().Emit(kWrite, {&x, 1}, attrs);
  return x;
}

Value PrintGradient(const Forward& op, Value dy) {
  Attrs attrs = op.attrs();
  if (!attrs.Bool("backward")) return dy;
  if (!attrs.String("name").empty()) attrs.Set("name", attrs.String("name") + "@GRAD");
  attrs.Set("counter", ~attrs.Int("counter")).Set("forward", true).Set("backward", false);
  return Call("print", {dy}, attrs.Set("replayed", false));
}

const Registered kPrint = WithPrintAttrs(Composite("print", Print)).Gradient(PrintGradient);

}  // namespace

void SetPrintSink(std::function<void(const std::string&)> sink) { Sink() = std::move(sink); }

}  // namespace oarlock
