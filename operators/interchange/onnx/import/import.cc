#include "operators/interchange/onnx/import/import.h"

#include <utility>

#include "operators/interchange/imported.h"
#include "operators/interchange/onnx/import/code_types.h"
#include "operators/interchange/onnx/import/tensors.h"
#include "operators/interchange/onnx/import/translator.h"

namespace oarlock::onnx {
namespace {

// Codes of a type that no tensor has are held in a wider one, which a caller would not expect.
void RequirePortType(int64_t element_type) {
  if (importing::FindCodeType(element_type)) {
    Fail(ErrorKind::kUnsupported,
         "it has types that Oarlock lacks: ", importing::ElementName(element_type),
         ", as an input or an output");
  }
}

Value Declare(Program& program, const proto::ValueInfo& feed) {
  const std::optional<Shape> shape = importing::DeclaredShape(feed);
  if (!shape)
    Fail(ErrorKind::kUnsupported, "Oarlock lacks inputs of any rank; give '", feed.name(),
         "' a shape");
  const int element_type = feed.type().tensor_type().elem_type();
  RequirePortType(element_type);
  return program.Data(feed.name(), *shape, importing::DTypeFor(element_type));
}

Model TranslateSource(const importing::Source& source) {
  source.RequireSupport();
  const proto::Graph& graph = source.model().graph();
  Require(graph.output_size() > 0, "it has no outputs");
  importing::Workspace workspace{source};
  importing::Translator translator(workspace);
  std::vector<std::string> feeds;
  for (const proto::ValueInfo* feed : source.Feeds()) {
    translator.Bind(feed->name(), Declare(workspace.program, *feed),
                    feed->type().tensor_type().elem_type());
    feeds.push_back(feed->name());
  }
  const Values outputs = translator.Translate(graph).values;
  std::vector<std::pair<std::string, Value>> fetches;
  fetches.reserve(outputs.size());
  for (int i = 0; i < graph.output_size(); ++i) {
    if (translator.ContainerOf(outputs[i]) != nullptr)
      Fail(ErrorKind::kUnsupported,
           "it has types that Oarlock lacks: sequence or optional, as the output '",
           graph.output(i).name(), "'");
    RequirePortType(translator.NarrowType(graph.output(i).name()));
    fetches.emplace_back(graph.output(i).name(), outputs[i]);
  }
  Model model = FinishImport(workspace.program, feeds, fetches, std::move(workspace.weights));
  model.files.assign(workspace.data_files.begin(), workspace.data_files.end());
  if (!source.file().path().empty()) model.files.push_back(source.file().path());
  model.metadata = source.Metadata();
  return model;
}

}  // namespace

Model Import(const InputFile& file, Outline* outline) {
  return Loading(file, [&] {
    const importing::Source source(file);
    if (outline != nullptr) *outline = source.MakeOutline();
    try {
      return TranslateSource(source);
    } catch (const Error& reason) {
      if (reason.kind() != ErrorKind::kUnsupported) throw;
      Fail(reason.kind(), reason.what(),
           "; with Config.enable_onnxruntime(), a predictor hands the file to ONNX Runtime as it "
           "is, and serves whatever that runs.");
    }
  });
}

}  // namespace oarlock::onnx
