#include "operators/cuda/elementary.h"

#include <sstream>
#include <vector>

#include "framework/error.h"
#include "operators/cuda/recipe.h"
#include "operators/lanes/tracing.h"

namespace oarlock::cuda {
namespace {

// The instruction as an expression. Its inputs are the variables v0, v1 and so on, of the type U.
std::string LaneExpression(const LaneProgram& program, const LaneInstruction& in) {
  using enum LaneOp;
  const auto bits = [&](int i) { return Str('v', in.inputs[i]); };
  const auto real = [&](int i) { return Str("Real(", bits(i), ')'); };
  const auto arithmetic = [&](const char* sign) {
    return Str("Bits(", real(0), sign, real(1), ')');
  };
  const auto mask = [&](const char* sign) { return Str(real(0), sign, real(1), " ? ~U{0} : 0"); };
  const auto extreme = [&](const char* sign) {
    return Str(real(0), sign, real(1), " ? ", bits(0), " : ", bits(1));
  };
  // clang-format off
  switch (in.op) {
    case kConstant: {
      const LaneConstant& words = program.constants[in.immediate];
      return Str("static_cast<U>(", uint64_t{words[1]} << 32 | words[0], "ULL)");
    }
    case kGet: return Str("Bits(x", in.immediate, ')');
    case kAdd: return IsFloat(in.dtype) ? arithmetic(" + ") : Str(bits(0), " + ", bits(1));
    case kSubtract: return arithmetic(" - ");
    case kMultiply: return arithmetic(" * ");
    case kDivide: return arithmetic(" / ");
    case kSqrt: return Str("Bits(sqrt(", real(0), "))");
    case kFloor: return Str("Bits(floor(", real(0), "))");
    case kMinimum: return extreme(" < ");
    case kMaximum: return extreme(" > ");
    case kMulAdd: return Str("Bits(fma(", real(0), ", ", real(1), ", ", real(2), "))");
    case kNegMulAdd: return Str("Bits(fma(-", real(0), ", ", real(1), ", ", real(2), "))");
    case kEqual: return mask(" == ");
    case kLess: return mask(" < ");
    case kLessEqual: return mask(" <= ");
    case kAnd: return Str(bits(0), " & ", bits(1));
    case kAndNot: return Str('~', bits(0), " & ", bits(1));
    case kOr: return Str(bits(0), " | ", bits(1));
    case kXor: return Str(bits(0), " ^ ", bits(1));
    case kSelect: return Str(bits(0), " != 0 ? ", bits(1), " : ", bits(2));
    case kShiftLeft: return Str(bits(0), " << ", in.immediate);
    case kShiftRight: return Str(bits(0), " >> ", in.immediate);
    case kLoad: case kBroadcast: case kStore: case kSet: case kConvert: case kPermute: case kSpread:
    case kGuard: case kCall: case kReduce: break;
  }
  // clang-format on
  Fail(ErrorKind::kUnsupported, "an elementary function has an instruction with no CUDA form");
}

}  // namespace

std::string ElementarySource(ElementwiseOp op, DType dtype) {
  // CUDA's fmod is exact, as the CPU's remainder is.
  if (!IsFloat(dtype) || !IsElementary(op) || op == ElementwiseOp::kRemainder) return {};
  constexpr int kBytes = 16;
  LaneBuilder builder(kBytes);
  std::vector<int> arguments;
  for (int i = 0; i < (op == ElementwiseOp::kPower ? 2 : 1); ++i)
    arguments.push_back(
        builder.Add({.op = LaneOp::kGet, .dtype = dtype, .bytes = kBytes, .immediate = i}));
  const int result = Trace({builder, dtype, kBytes}, op, dtype, dtype, arguments);

  const auto type = DeviceType(dtype);
  std::ostringstream out;
  out << "template <> " << type << " op_" << Name(op) << '<' << type << ">("
      << Join(arguments, [&](int value) { return Str(type, " x", value); })
      << ") {\nusing U = decltype(Bits(x0));\n";
  for (int value = 0; value < std::ssize(builder.program.instructions); ++value) {
    const LaneInstruction& instruction = builder.program.instructions[value];
    if (instruction.op == LaneOp::kGuard) {
      // A huge angle goes to CUDA's function of the same name.
      out << "if (v" << instruction.inputs[0] << " != 0) return " << Name(op) << "(x0);\n";
    } else {
      out << "[[maybe_unused]] const U v" << value << " = "
          << LaneExpression(builder.program, instruction) << ";\n";
    }
  }
  out << "return Real(v" << result << ");\n}\n";
  return std::move(out).str();
}

}  // namespace oarlock::cuda
