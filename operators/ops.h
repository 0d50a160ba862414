// The operators as C++ functions. They build programs, and they write lowerings and gradients:
//
//   Value hidden = Tanh(MatMul(x, w) + b);
//   Value loss = Mean(Square(hidden - 0.5));
//
// An operator without a function here is reached with Call("name", inputs, attrs).
#pragma once

#include <limits>
#include <source_location>
#include <string>
#include <variant>
#include <vector>

#include "framework/program/value.h"
#include "operators/size.h"

namespace oarlock {

// A Value that has noted the line on which it was passed, for error messages.
class In : public Value {
 public:
  In(Value value, const std::source_location& where = std::source_location::current());  // NOLINT
};

// A Value, or a number that takes the type of the value beside it.
class Term {
 public:
  // NOLINTBEGIN(google-explicit-constructor)
  Term(Value value, const std::source_location& where = std::source_location::current())
      : term_(In(value, where)) {}
  Term(double number) : term_(number) {}
  Term(int64_t number) : term_(number) {}
  Term(int number) : term_(int64_t{number}) {}
  // NOLINTEND(google-explicit-constructor)

  // Converts both terms to values. At least one must already be a value, which gives the type.
  static Values Pair(const Term& a, const Term& b);
  Value Like(Value other) const;

 private:
  std::variant<Value, double, int64_t> term_;
};

Value operator+(const Term& a, const Term& b);
Value operator-(const Term& a, const Term& b);
Value operator*(const Term& a, const Term& b);
Value operator/(const Term& a, const Term& b);
Value operator-(In x);
Value FloorDivide(const Term& a, const Term& b);
Value Maximum(const Term& a, const Term& b);
Value Minimum(const Term& a, const Term& b);
Value Clip(In x, const Term& low, const Term& high);
Value Abs(In x);
Value Square(In x);

Value Exp(In x);
Value Log(In x);
Value Sqrt(In x);
Value Pow(In x, double exponent);
Value Pow(In x, In exponent);
Value Sin(In x);
Value Cos(In x);
Value Tanh(In x);
Value Sigmoid(In x);
Value Relu(In x);

Value Equal(const Term& a, const Term& b);
Value NotEqual(const Term& a, const Term& b);
Value operator<(const Term& a, const Term& b);
Value operator<=(const Term& a, const Term& b);
Value operator>(const Term& a, const Term& b);
Value operator>=(const Term& a, const Term& b);
Value operator&(In a, In b);
Value Where(In condition, const Term& a, const Term& b);
Value Cast(In x, DType dtype);

// No axes means all of them.
inline constexpr bool kKeepDims = true;
Value Sum(In x, Ints axes = {}, bool keep_dims = false);
Value Mean(In x, Ints axes = {}, bool keep_dims = false);
Value Max(In x, Ints axes = {}, bool keep_dims = false);
Value Min(In x, Ints axes = {}, bool keep_dims = false);
Value LogSumExp(In x, Ints axes = {}, bool keep_dims = false);
Value ArgMax(In x, int64_t axis, bool keep_dims = false);
// Sums a broadcast away: the result has the shape of `like`.
Value SumLike(In x, Value like);

Value MatMul(In a, In b, bool transpose_a = false, bool transpose_b = false);

// One size may be -1, and is then inferred from the number of elements.
Value Reshape(In x, const Sizes& shape);
Value BroadcastTo(In x, const Sizes& shape);
Value Transpose(In x, Ints permutation);
// Python's x[start:stop:step] along one axis.
inline constexpr int64_t kEnd = std::numeric_limits<int64_t>::max();
Value Slice(In x, int64_t axis, const Size& start, const Size& stop, int64_t step = 1);
Value Squeeze(In x, Ints axes);
Value Unsqueeze(In x, Ints axes);
Values Split(In x, int64_t count, int64_t axis);
Value Concat(const Values& parts, int64_t axis,
             const std::source_location& where = std::source_location::current());
Value Stack(const Values& parts, int64_t axis,
            const std::source_location& where = std::source_location::current());

// Constants are written into the builder of `near`, and Full takes its type.
Value Full(In near, const Sizes& shape, const Term& fill);
Value ZerosLike(In x);
// 0, 1, ..., count - 1.
Value Iota(In near, const Size& count, DType dtype = DType::kInt64);
Value StopGradient(In x);
// Overwrites a variable of a program.
void Assign(In value, Value target);

Value Embedding(In ids, In table);
Value Softmax(In x, int64_t axis = -1);
Value LogSoftmax(In x, int64_t axis = -1);
// Over the last axis, and averaged. `labels` are class numbers, or probabilities.
Value CrossEntropy(In logits, In labels);
Value MseLoss(In x, In target);
// Over as many last axes as `scale` has.
Value LayerNorm(In x, In scale, In bias, double epsilon = 1e-5);

// These build programs only. Each call draws its own numbers, anew in every run and loop step.
Value Dropout(In x, double probability);
Value Uniform(In key, const Sizes& shape, double low, double high, DType dtype = DType::kFloat32);
Value Normal(In key, const Sizes& shape, double mean, double deviation,
             DType dtype = DType::kFloat32);
class Program;
Value RandomKey(Program& program);

}  // namespace oarlock
