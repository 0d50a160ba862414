#include "operators/interchange/paddle/import.h"

#include <algorithm>
#include <set>
#include <utility>

#include "framework/formats/paddle_tensors.h"
#include "operators/interchange/imported.h"
#include "operators/interchange/paddle/translator.h"
#include "operators/interchange/paddle/weights.h"

namespace oarlock::paddle {
namespace {

void FindUnknownOps(const SourceBlock& block, std::set<std::string>& unknown) {
  for (const SourceOp& op : block.ops) {
    if (FindTranslation(op.type) == nullptr) unknown.insert(op.type);
    for (const SourceBlock& inner : op.blocks) FindUnknownOps(inner, unknown);
  }
}

const Declaration& DeclarationOf(const SourceProgram& source, const Port& feed) {
  const auto found = source.declarations.find(feed.variable);
  Require(found != source.declarations.end(), "the input '", feed.name, "' is no tensor");
  return found->second;
}

void CheckSupport(const SourceProgram& source) {
  Require(!source.fetches.empty(),
          "it has no outputs, as a program saved for training; export it with save_inference_model "
          "or jit.save");
  std::set<std::string> unknown;
  FindUnknownOps(source.root, unknown);
  const std::string ops = Str("it has ops that Oarlock lacks: ", Join(unknown));
  for (const Port& feed : source.feeds) {
    if (!DeclarationOf(source, feed).has_sequences) continue;
    Fail(ErrorKind::kUnsupported, "the input '", feed.name,
         "' is a LoD tensor, a batch of sequences without padding, which is not supported",
         unknown.empty() ? "" : "; and " + ops);
  }
  if (!unknown.empty()) Fail(ErrorKind::kUnsupported, ops);
}

// Paddle never checks an input's sizes, and models take others than they declare. So only the sizes
// that weights usually fix stay: an image's channels, and the features of other floats.
Shape InputShape(Shape shape, DType dtype) {
  constexpr int64_t kMostChannels = 4;
  const int channels =
      shape.rank() == 4 && shape[1] > kMostChannels && shape[3] >= 0 && shape[3] <= kMostChannels
          ? 3
          : 1;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const bool fixed =
        IsFloat(dtype) && axis > 0 && axis == (shape.rank() == 4 ? channels : shape.rank() - 1);
    if (!fixed || shape[axis] < 0) shape[axis] = kUnknownSize;
  }
  return shape;
}

Model Translate(const SourceProgram& source, std::map<std::string, Tensor> values) {
  Program program;
  Translator translator(source, program);
  for (const auto& [name, variable] : source.weights)
    translator.Bind(variable, {program.Persistable(name, values.at(name).type())});
  Names feeds;
  for (const Port& feed : source.feeds) {
    const Declaration& declared = DeclarationOf(source, feed);
    const DType dtype = PaddleDType(declared.dtype);
    translator.Bind(feed.variable,
                    {program.Data(feed.name, InputShape(declared.shape, dtype), dtype)});
    feeds.push_back(feed.name);
  }
  translator.Translate(source.root);

  std::vector<std::pair<std::string, Value>> fetches;
  fetches.reserve(source.fetches.size());
  for (const auto& [name, variable] : source.fetches)
    fetches.emplace_back(name, translator.Read(variable));
  return FinishImport(program, feeds, fetches, std::move(values));
}

SourceProgram ReadSource(const InputFile& program, bool is_json) {
  constexpr int64_t kLargestProgram = 256 << 20;
  return Loading(program, [&] {
    Require(program.size() <= kLargestProgram, "a program of Paddle's cannot be above 256 MiB");
    const std::string bytes = program.ReadText(0, program.size());
    return is_json ? ReadJsonProgram(bytes) : ReadProgramDesc(bytes);
  });
}

void AddNodes(const SourceBlock& block, bool nested, Outline& outline) {
  const auto names = [](const auto& slots) {
    Names all;
    for (const auto& [slot, some] : slots) all.insert(all.end(), some.begin(), some.end());
    return all;
  };
  for (const SourceOp& op : block.ops) {
    outline.nodes.push_back({op.type, names(op.inputs), names(op.outputs),
                             FindTranslation(op.type) != nullptr, nested});
    for (const SourceBlock& inner : op.blocks) AddNodes(inner, true, outline);
  }
}

Outline OutlineOf(const SourceProgram& source) {
  const auto port = [&](const Port& given) -> Outline::Port {
    const auto found = source.declarations.find(given.variable);
    const auto* dtype = found == source.declarations.end()
                            ? kDTypes.end()
                            : std::ranges::find(kDTypes, found->second.dtype, [](DType each) {
                                return static_cast<int64_t>(each);
                              });
    return {given.name, dtype == kDTypes.end() ? "?" : Str(TensorType{*dtype, found->second.shape}),
            given.variable};
  };
  Outline outline{source.positional ? "Paddle's JSON" : "Paddle's ProgramDesc"};
  for (const Port& feed : source.feeds) outline.inputs.push_back(port(feed));
  for (const Port& fetch : source.fetches) outline.outputs.push_back(port(fetch));
  AddNodes(source.root, false, outline);
  return outline;
}

}  // namespace

Model Import(const InputFile& program, bool is_json, WeightsSource weights, Outline* outline) {
  const SourceProgram source = ReadSource(program, is_json);
  if (outline != nullptr) *outline = OutlineOf(source);
  Loading(program, [&] { CheckSupport(source); });
  Weights read = ReadWeights(source, program.path(), std::move(weights));
  Model model = Loading(program, [&] { return Translate(source, std::move(read.values)); });
  model.files = std::move(read.files);
  if (!program.path().empty()) model.files.push_back(program.path());
  return model;
}

}  // namespace oarlock::paddle
