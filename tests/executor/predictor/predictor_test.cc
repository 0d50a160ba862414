#include "executor/predictor/predictor.h"

#include <unistd.h>

#include <array>
#include <filesystem>
#include <thread>

#include "executor/predictor/native/backend.h"
#include "executor/predictor/native/fold.h"
#include "executor/profiler.h"
#include "framework/passes/clone.h"
#include "operators/control_flow/flow.h"
#include "operators/control_flow/static_rnn.h"
#include "operators/interchange/onnx/export/export.h"
#include "tests/testing.h"

namespace oarlock::inference {
namespace {

class Serving : public testing::Test {
 protected:
  Value Feed(const std::string& name, const Shape& shape, DType dtype = DType::kFloat32) {
    model.feeds.push_back(name);
    return model.program->Data(name, shape, dtype);
  }
  Value Weight(const Shape& shape, double scale = 0.3) {
    const std::string name = Str('w', model.values.size());
    model.values[name] = random.Floats(shape, DType::kFloat32, scale);
    return model.program->Persistable(name, model.values[name].type());
  }
  void Fetch(Value y) { model.fetches.push_back(VarOf(y).name); }

  // It shares the values.
  Model CopyOfModel() const {
    return {model.kind, Clone(*model.program), model.feeds, model.fetches, model.values};
  }

  std::unique_ptr<Predictor> Native() {
    return std::make_unique<Predictor>(model, MakeNativeBackend(CopyOfModel(), {.threads = 1}));
  }

  std::vector<std::string> FoldedOps() const {
    const Model folded = Fold(CopyOfModel());
    std::vector<std::string> names;
    for (const auto& op : folded.program->root().ops) {
      if (!ConstantOf(*op)) names.push_back(op->def->name);
    }
    return names;
  }

  Random random{0};
  Model model{ModelKind::kInference, std::make_unique<Program>()};
};

TEST_F(Serving, ClonesServeOtherShapesAtOnceAndOutliveTheirParent) {
  constexpr int64_t kWidth = 32;
  const Value x = Feed("x", {-1, -1, kWidth});
  const Value first = Feed("first", {-1, kWidth});
  const Value iterations = Feed("iterations", {}, DType::kInt64);
  const Value w = Weight({kWidth, kWidth});
  StaticRnn rnn(*model.program);
  rnn.Step([&] {
    const Value previous = rnn.Memory(first);
    const Value hidden = Tanh(rnn.StepInput(x) + MatMul(previous, w));
    rnn.UpdateMemory(previous, hidden);
    rnn.StepOutput(hidden);
  });
  const Value zero = model.program->Constant(Tensor::Scalar(DType::kInt64, 0.0));
  Fetch(While([&](const Values& v) { return v[0] < iterations; },
              [&](const Values& v) { return Values{v[0] + 1, Tanh(MatMul(v[1], w, false, true))}; },
              {zero, rnn.outputs()[0]})[1]);

  std::vector<std::vector<Tensor>> requests;
  std::vector<Tensor> answers;
  auto serial = Native();
  for (int64_t i = 0; i < 12; ++i) {
    requests.push_back({random.Floats({2 + i / 3, 1 + i % 3, kWidth}),
                        random.Floats({1 + i % 3, kWidth}), Tensor::Scalar(DType::kInt64, i % 4)});
    answers.push_back(serial->Run(requests.back()).front());
  }
  serial.reset();

  std::shared_ptr<Predictor> parent = Native();
  model = {};
  std::array<int, 8> right = {};
  std::vector<std::thread> threads;
  for (size_t t = 0; t < right.size(); ++t) {
    threads.emplace_back([&, t, parent]() mutable {
      const auto clone = std::exchange(parent, nullptr)->Clone();
      for (size_t i = 0; i < 200; ++i) {
        const size_t request = (t + 5 * i) % requests.size();
        right[t] += clone->Run(requests[request]).front() == answers[request] ? 1 : 0;
      }
    });
  }
  parent.reset();
  for (std::thread& thread : threads) thread.join();
  for (const int count : right) EXPECT_EQ(count, 200);
}

TEST_F(Serving, HandlesCopyAndRefuseMisuse) {
  Fetch(Feed("x", {-1}) * 2);
  auto predictor = Native();
  TensorHandle input = predictor->GetInputHandle("x");
  const TensorHandle output = predictor->GetOutputHandle(model.fetches[0]);
  std::vector<float> source = {1, 2, 3};
  std::vector<float> result(3);
  std::vector<int32_t> integers(3);

  EXPECT_EQ(ErrorOf([&] { input.CopyFromCpu(source.data(), 3); }).kind(), ErrorKind::kState);
  input.Reshape({3});
  EXPECT_EQ(ErrorOf([&] { predictor->Run(); }).kind(), ErrorKind::kState);
  EXPECT_EQ(ErrorOf([&] { input.CopyFromCpu(source.data(), 2); }).kind(), ErrorKind::kValue);
  EXPECT_EQ(ErrorOf([&] { input.CopyFromCpu<float>(nullptr, 3); }).kind(), ErrorKind::kValue);
  EXPECT_EQ(ErrorOf([&] { input.CopyFromCpu(integers.data(), 3); }).kind(), ErrorKind::kType);
  input.CopyFromCpu(source.data(), 3);
  source.assign(3, 0);
  EXPECT_EQ(ErrorOf([&] { output.CopyToCpu(result.data(), 3); }).kind(), ErrorKind::kState);
  predictor->Run();
  EXPECT_EQ(ErrorOf([&] { output.CopyToCpu(result.data(), 2); }).kind(), ErrorKind::kValue);
  EXPECT_EQ(ErrorOf([&] { output.CopyToCpu(integers.data(), 3); }).kind(), ErrorKind::kType);
  output.CopyToCpu(result.data(), 3);
  EXPECT_EQ(result, (std::vector<float>{2, 4, 6}));

  input.Reshape({0});
  input.CopyFromCpu<float>(nullptr, 0);
  predictor->Run();
  predictor.reset();
  output.CopyToCpu<float>(nullptr, 0);
  EXPECT_EQ(output.shape(), Shape{0});
}

// Notes where it read, and where it wrote.
struct WatchedBackend final : Backend {
  std::vector<Tensor> Run(std::span<const Tensor> inputs, Profiler* /*profiler*/) override {
    read = inputs[0].data();
    Tensor output = inputs[0].Clone();
    written = output.data();
    return {output};
  }
  std::unique_ptr<Backend> Clone() const override { return std::make_unique<WatchedBackend>(); }

  const void* read = nullptr;
  const void* written = nullptr;
};

TEST_F(Serving, NoCopyLiesBetweenAHandleAndTheBackEnd) {
  Fetch(-Feed("x", {-1}));
  auto owned = std::make_unique<WatchedBackend>();
  const WatchedBackend& backend = *owned;
  Predictor predictor(model, std::move(owned));
  TensorHandle input = predictor.GetInputHandle("x");
  const Tensor source = random.Floats({100});

  input.CopyFromCpu(source);
  const void* const buffer = input.value().data();
  EXPECT_NE(buffer, source.data());
  predictor.Run();
  EXPECT_EQ(backend.read, buffer);
  EXPECT_EQ(backend.written, predictor.GetOutputHandle(model.fetches[0]).value().data());

  input.CopyFromCpu(random.Floats({60}));
  predictor.Run();
  EXPECT_EQ(backend.read, buffer);

  input.ShareExternalData(source);
  predictor.Run();
  EXPECT_EQ(backend.read, source.data());

  const Tensor other = random.Floats({5});
  const Tensor result = predictor.Run({&other, 1}).front();
  EXPECT_EQ(backend.read, other.data());
  EXPECT_EQ(backend.written, result.data());
}

TEST_F(Serving, FoldsNormsScalesAndShiftsIntoConvolutions) {
  const auto norm = [&](Value y) {
    const Shape row = {y.shape()[1]};
    return Call("batch_norm", {y, Weight(row), Weight(row), Weight(row), Exp(Weight(row))});
  };
  Value y = Call("conv", {Feed("x", {-1, 3, -1, -1}), Weight({4, 3, 3, 3})});
  y = norm(y + Reshape(Weight({4}), {1, 4, 1, 1})) * Weight({1}) - 2;
  y = norm(Call("conv_transpose", {Relu(y), Weight({4, 3, 2, 2})}, {{"groups", 2}}));
  Fetch(y);
  EXPECT_EQ(FoldedOps(), (std::vector<std::string>{"conv", "relu", "conv_transpose"}));
  EXPECT_TRUE(Fold(CopyOfModel()).values.empty());
}

TEST_F(Serving, FoldsNothingPastAValueThatOthersRead) {
  const Value y = Call("conv", {Feed("x", {1, 3, 5, 5}), Weight({5, 3, 1, 1})}) * 2;
  Fetch(y);
  Fetch(y + 1);
  Fetch(Call("conv", {y, Weight({5, 5, 1, 1})}) * Weight({5}));  // Along the width.
  EXPECT_EQ(FoldedOps(), (std::vector<std::string>{"conv", "add", "conv", "multiply"}));
}

TEST_F(Serving, EachCloneKeepsItsOwnState) {
  const Value total = Weight({}, 0);
  Assign(total + Feed("x", {}), total);
  Fetch(total);
  const Tensor one = Tensor::Scalar(DType::kFloat32, 1.0);
  const auto next = [&](Predictor& predictor) { return predictor.Run({&one, 1})[0].At<int>(0); };
  const auto parent = Native();
  EXPECT_EQ(next(*parent), 1);
  EXPECT_EQ(next(*parent->Clone()), 1);
  EXPECT_EQ(next(*parent), 2);
}

TEST_F(Serving, TheBackEndFreesAWeightThatFoldingReplaces) {
  Fetch(Call("conv", {Feed("x", {1, 3, 5, 5}), Weight({5, 3, 1, 1})}) * 2);
  const std::weak_ptr<std::byte> weight = model.values.at("w0").storage();
  const auto backend = MakeNativeBackend(std::exchange(model, {}), {.threads = 1});
  EXPECT_TRUE(weight.expired());
}

TEST_F(Serving, AProfilerRecordsOnlyTheRunsThatItIsPassedTo) {
  Fetch(Tanh(Feed("x", {-1})));
  const auto predictor = Native();
  const Tensor x = random.Floats({5});
  predictor->GetInputHandle("x").CopyFromCpu(x);
  Profiler profiler;
  predictor->Run(&profiler);
  predictor->Run({&x, 1}, &profiler);
  predictor->Run();
  ASSERT_FALSE(profiler.rows().empty());
  for (const Profiler::Row& row : profiler.rows()) EXPECT_EQ(row.calls, 2);
}

TEST_F(Serving, AConfigKeepsItsOwnCopyOfAModelInMemory) {
  Fetch(Feed("x", {400}) * Weight({400}));
  Config config("absent");
  {
    std::string bytes = onnx::Export(model).bytes;
    Config first;
    first.SetModelBuffer(bytes.data(), bytes.size());
    config = first;
    bytes.assign(bytes.size(), '\0');
  }
  EXPECT_TRUE(config.model_from_memory());
  const auto predictor = CreatePredictor(config);
  config.SetModel("absent");
  EXPECT_FALSE(config.model_from_memory());
  const Tensor x = random.Floats({400});
  EXPECT_TRUE(predictor->Run({&x, 1}) == Native()->Run({&x, 1}));
  EXPECT_EQ(predictor->Clone()->GetModelMeta().producer_name, "oarlock");
  EXPECT_EQ(ErrorOf([&] { config.SetModelBuffer(nullptr, 1); }).kind(), ErrorKind::kValue);
}

TEST_F(Serving, MetadataIsSavedWithAModel) {
  Fetch(-Feed("x", {-1}));
  const ModelMetadata metadata{.producer_name = "maker",
                               .description = R"("checksum":"0")",
                               .version = -(int64_t{1} << 60),
                               .custom_metadata_map = {{"", std::string(1, '\0')}, {"b", "2"}}};
  const std::filesystem::path file =
      SaveInferenceModel(testing::TempDir() + Str("oarlock-metadata-", getpid()), *model.program,
                         model.feeds, model.fetches, Scope(), metadata);
  const auto predictor = CreatePredictor(Config(file));
  std::filesystem::remove(file);
  EXPECT_TRUE(predictor->GetModelMeta() == metadata);
}

TEST(ServedMetadata, MayGainKeysButNotBeDamaged) {
  EXPECT_TRUE(ParseMetadata(R"({"domain":"d","later":[1]})") == ModelMetadata{.domain = "d"});
  for (const char* json : {"", "[]", R"({"domain":1})", R"({"version":1e99})",
                           R"({"custom_metadata_map":{"a":1}})", R"({"a":[[[[[]]]]]})"}) {
    EXPECT_TRUE(std::string(ErrorOf([&] { ParseMetadata(json); }).what()).find("damaged") !=
                std::string::npos)
        << json;
  }
}

}  // namespace
}  // namespace oarlock::inference
