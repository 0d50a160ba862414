// Branches, loops, custom gradients, and the ops that call back into Python.
#include "operators/control_flow/flow.h"

#include <memory>
#include <utility>

#include "operators/control_flow/host.h"
#include "operators/control_flow/transforms.h"
#include "python/bindings/bindings.h"

namespace oarlock::python {
namespace {

thread_local bool inside_run = false;

py::object CallWith(const py::function& function, const Values& values) {
  return function(py::cast(ToVars(values), kPart));
}

auto FromValuesToValues(const py::function& function) {
  return [&function](const Values& values) {
    return ToValues(CallWith(function, values).cast<Vars>());
  };
}

// A run holds no GIL, and may call this on a thread that Python has not seen.
HostFunction ToHost(py::function given) {
  return [function =
              std::make_shared<py::function>(std::move(given))](const std::vector<Tensor>& inputs) {
    const WithGil held;
    const auto restore = [was = inside_run](bool* flag) { *flag = was; };
    const std::unique_ptr<bool, decltype(restore)> mark(&inside_run, restore);
    inside_run = true;
    py::list arrays;
    for (const Tensor& input : inputs) arrays.append(ToArray(input));
    std::vector<Tensor> results;
    for (const py::handle result : CallPython(*function, py::tuple(arrays)))
      results.push_back(result.is_none() ? Tensor() : CopyArray(result.cast<py::array>()));
    return results;
  };
}

// Through sys.stdout, so that it keeps its place among Python's prints and shows in a notebook.
void PrintFromPython(const std::string& text) {
  const WithGil held;
  const py::object out = py::module_::import("sys").attr("stdout");
  if (out.is_none()) return;
  CallPython(out.attr("write"), py::make_tuple(text));
  CallPython(out.attr("flush"), py::tuple());
}

}  // namespace

bool IsInsideRun() { return inside_run; }

void BindFlow(py::module_& module) {
  const auto bind_derivative = [&](const char* name, auto derive) {
    module.def(
        name,
        [derive](const Vars& outputs, const Vars& inputs, const Vars& seeds) {
          return ToVars(derive(ToValues(outputs), ToValues(inputs), ToValues(seeds)));
        },
        py::return_value_policy::reference);
  };
  bind_derivative("pull_back", PullBack);
  bind_derivative("push_forward", PushForward);
  module.def(
      "jacobians",
      [](const Vars& outputs, const Vars& inputs, bool forward) {
        const Mode mode = forward ? Mode::kForward : Mode::kReverse;
        return ToVars(Jacobians(ToValues(outputs), ToValues(inputs), mode));
      },
      py::return_value_policy::reference);
  SetPrintSink(PrintFromPython);
  module.def(
      "build_branch",
      [](Program& program, const py::function& build) {
        return &BuildBranch(program, [&] { build(); });
      },
      kPart);
  module.def(
      "choose",
      [](Var* selector, const std::vector<Block*>& blocks, const std::vector<Vars>& results) {
        std::vector<Values> values;
        values.reserve(results.size());
        for (const Vars& vars : results) values.push_back(ToValues(vars));
        return ToVars(Choose(ToValue(selector), blocks, values));
      },
      kPart);
  module.def(
      "while_loop",
      [](const py::function& condition, const py::function& body, const Vars& first) {
        const auto test = [&](const Values& states) {
          return ToValue(CallWith(condition, states).cast<Var*>());
        };
        return ToVars(While(test, FromValuesToValues(body), ToValues(first)));
      },
      kPart);
  module.def(
      "custom_gradient",
      [](const Vars& outputs, const Vars& inputs, const py::function& rule) {
        return ToVars(
            CustomGradient(ToValues(outputs), ToValues(inputs), FromValuesToValues(rule)));
      },
      kPart);
  module.def(
      "call_host", [](Program& program, py::function function, const Vars& arguments,
                      const Vars& outputs, std::optional<py::function> gradient, Ints skipped) {
        CallHost(program, ToHost(std::move(function)), ToValues(arguments), ToValues(outputs),
                 {gradient ? ToHost(std::move(*gradient)) : HostFunction(), std::move(skipped)});
      });
}

}  // namespace oarlock::python
