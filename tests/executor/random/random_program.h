// A random training program, with in-place writes, persistables, nested loops and dropout. Its
// sizes are tiny, or such that branches run side by side, or such that kernels use threads.
#pragma once

#include <cmath>

#include "executor/executor.h"
#include "operators/control_flow/static_rnn.h"
#include "operators/training/optimizer.h"
#include "tests/testing.h"

namespace oarlock {

class RandomProgram {
 public:
  RandomProgram(Random& random, DType dtype) : random_(random), dtype_(dtype) {
    const int scale = random.Int(0, 2);
    rows_ = scale == 2 ? random.Int(25, 70) : random.Int(1, 16);
    width_ = scale == 0 ? random.Int(2, 20) : random.Int(64, 140);
    const int64_t declared_rows = random.OneIn(2) ? kUnknownSize : rows_;
    Pool pool;
    for (const char* name : {"x", "y"}) {
      pool.readable.push_back(main.Data(name, {declared_rows, width_}, dtype));
      feeds.emplace_back(name, random.Floats({rows_, width_}, dtype));
    }
    pool.Add(State(main, "state", startup.Constant(random.Floats({rows_, width_}, dtype))));
    // Nothing overwrites this one, so the loss always depends on a weight.
    pool.readable.push_back(Tanh(MatMul(pool.readable[0], Weight({width_, width_}))));
    Grow(pool, random.Int(6, 16), 0);

    Value loss = Mean(Square(pool.readable[3]));
    for (size_t i = 4; i < pool.readable.size(); ++i) {
      if (random.OneIn(4)) continue;
      loss = loss + Mean(Sin(pool.readable[i]));
      if (random.OneIn(3)) fetches.push_back(VarOf(pool.readable[i]).name);
    }
    fetches.push_back(VarOf(loss).name);
    Optimizer optimizer = random.OneIn(2) ? Adam(1e-2) : Sgd(1e-1);
    if (random.OneIn(2)) optimizer.clip_norm = 0.5;
    for (const auto& pair : Minimize(loss, optimizer, startup)) {
      if (random.OneIn(2)) fetches.push_back(VarOf(pair.gradient).name);
    }
  }

  Program main;
  Program startup;
  Feeds feeds;
  Fetches fetches;

 private:
  static constexpr int kMaxDepth = 2;

  // The values that a block may use, all of [rows, width].
  struct Pool {
    void Add(Value value) {
      readable.push_back(value);
      writable.push_back(value);
    }
    Values readable;
    Values writable;
  };

  // Some weights are used in several places.
  Value Weight(const Shape& shape) {
    const std::string name = Str("w", shape, random_.Int(0, 3));
    if (Var* var = main.FindVar(name)) return main.ValueOf(var);
    const double scale = 1.5 / std::sqrt(static_cast<double>(shape[0]));
    return Parameter(main, name,
                     Uniform(RandomKey(startup), SizesOf(shape), -scale, scale, dtype_));
  }

  Value Indices(int64_t most) {
    Ints indices(rows_);
    for (int64_t& index : indices) index = random_.Int(0, most);
    feeds.emplace_back(Str("indices", feeds.size()), Tensor::Of({rows_}, indices));
    return main.Data(feeds.back().first, {rows_}, DType::kInt64);
  }

  void Grow(Pool& pool, int count, int depth) {
    for (; count > 0; --count) {
      if (depth < kMaxDepth && random_.OneIn(7)) {
        AddLoop(pool, depth);
        continue;
      }
      const Value a = random_.OneIn(2) ? pool.readable.back() : random_.Pick(pool.readable);
      const Value b = random_.Pick(pool.readable);
      const Value result = random_.OneIn(10) ? a : Combine(a, b, depth == 0 || steps_mix_rows_);
      if (&result.info() == &a.info() || random_.OneIn(6)) {
        Assign(result, random_.Pick(pool.writable));
      } else {
        pool.Add(result);
      }
    }
  }

  // Keeps values of about the size 1, so that none becomes infinite.
  Value Combine(Value a, Value b, bool mix_rows) {
    const int axis = mix_rows ? random_.Int(0, 1) : 1;
    switch (random_.Int(mix_rows ? -2 : 0, 13)) {
      case -2:
        return Reshape(Transpose(a, {1, 0}), {rows_, width_});
      case -1:
        return Tanh(MatMul(a, MatMul(a, b, true)) / (rows_ * width_));
      case 0:
        return (a + b) * 0.5;
      case 1:
        return Sigmoid(a) * b;
      case 2:
        return Where(a > 0.125, b, Cos(a));
      case 3:
        return Dropout(a, 0.25);
      case 4:
        return Softmax(a, axis) + b;
      case 5:
        return a - Mean(b, {axis}, kKeepDims);
      case 6: {
        const Value scale = Weight({width_});
        return LayerNorm(a, scale, Weight({width_}), 1e-2);
      }
      case 7:
        return Slice(a, axis, -1, -kEnd, -1);
      case 8: {
        const Value both = Concat({a, b}, 1);
        const Values gates = Split(MatMul(both, Weight({2 * width_, 2 * width_})), 2, 1);
        const Value gate = Sigmoid(gates[0]);
        return gate * Tanh(gates[1]);
      }
      case 9: {
        const Value ids = Indices(4);
        return Embedding(ids, Weight({5, width_})) + a;
      }
      case 10:
        return Relu(MatMul(a, Weight({width_, width_}), false, true));
      default: {
        const Value product = MatMul(a, Weight({width_, width_}));
        return Tanh(product + Weight({width_}));
      }
    }
  }

  void AddLoop(Pool& pool, int depth) {
    const int steps = random_.Int(1, 4);
    Values sequences(random_.Int(0, 2));
    for (Value& sequence : sequences) {
      Values rows(steps);
      for (Value& row : rows) row = random_.Pick(pool.readable);
      sequence = Stack(rows, 0);
    }
    RnnOptions options = {.reverse = random_.OneIn(3)};
    if (sequences.empty()) options.steps = steps;
    if (random_.OneIn(4)) options.sequence_length = Indices(steps);
    const bool has_output = !random_.OneIn(4);
    Values memories(random_.Int(has_output ? 0 : 1, 2));

    StaticRnn rnn(main, options);
    rnn.Step([&] {
      // Half of the steps see little but their own values, as a recurrent cell does.
      Pool inner = random_.OneIn(2) ? pool : Pool{{random_.Pick(pool.readable)}, {}};
      for (const Value sequence : sequences) inner.readable.push_back(rnn.StepInput(sequence));
      for (Value& memory : memories) {
        memory = rnn.Memory(random_.Pick(pool.readable));
        inner.readable.push_back(memory);
      }
      inner.Add(Tanh(MatMul(inner.readable.back(), Weight({width_, width_}))));
      Grow(inner, random_.Int(1, 5), depth + 1);
      const auto result = [&] {
        return random_.OneIn(3) ? random_.Pick(inner.readable) : inner.readable.back();
      };
      for (const Value memory : memories) rnn.UpdateMemory(memory, result());
      if (has_output) rnn.StepOutput(result());
    });
    for (const Value memory : memories) pool.Add(rnn.Final(memory));
    if (has_output) pool.Add(Mean(rnn.outputs()[0], {0}));
  }

  Random& random_;
  DType dtype_;
  bool steps_mix_rows_ = random_.OneIn(3);  // Where they do not, threads may share a loop's rows.
  int64_t rows_;
  int64_t width_;
};

}  // namespace oarlock
