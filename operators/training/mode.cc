// "by_mode" returns its first input in training, and its second in a test clone. A gradient rule
// that differs between the two modes uses it, so that gradients of any order follow the mode.
#include "framework/program.h"
#include "framework/registry.h"
#include "operators/ops.h"

namespace oarlock {
namespace {

Value FirstInput(Inputs in, const Attrs&) { return in[0]; }

const Registered kByMode = Composite("by_mode", FirstInput)
                               .Arity(2)
                               .Gradient([](const Forward&, Value dy, int input) {
                                 return Call("by_mode", input == 0 ? Values{dy, ZerosLike(dy)}
                                                                   : Values{ZerosLike(dy), dy});
                               })
                               .ForTest([](Op& op) { op.inputs[0] = op.inputs[1]; });

}  // namespace
}  // namespace oarlock
