#include "executor/convert/onnx/import/import.h"

#include <utility>

#include "executor/convert/imported.h"
#include "executor/convert/onnx/import/tensors.h"
#include "executor/convert/onnx/import/translator.h"

namespace oarlock::onnx {
namespace {

Value Declare(Program& program, const proto::ValueInfo& feed) {
  const proto::Type::Tensor& type = feed.type().tensor_type();
  importing::RequireSupport(type.has_shape(), "inputs of any rank; give '", feed.name(),
                            "' a shape");
  Shape shape;
  for (const proto::Shape::Dimension& size : type.shape().dim())
    shape.push_back(size.has_dim_value() ? std::max(size.dim_value(), kUnknownSize) : kUnknownSize);
  return program.Data(feed.name(), shape, importing::DTypeFor(type.elem_type()));
}

Model TranslateSource(const importing::Source& source) {
  source.RequireSupport();
  const proto::Graph& graph = source.model().graph();
  Require(graph.output_size() > 0, "it has no outputs");
  importing::Workspace workspace{source};
  importing::Translator translator(workspace);
  std::vector<std::string> feeds;
  for (const proto::ValueInfo* feed : source.Feeds()) {
    translator.Bind(feed->name(), Declare(workspace.program, *feed));
    feeds.push_back(feed->name());
  }
  const Values outputs = translator.Translate(graph);
  std::vector<std::pair<std::string, Value>> fetches;
  fetches.reserve(outputs.size());
  for (int i = 0; i < graph.output_size(); ++i)
    fetches.emplace_back(graph.output(i).name(), outputs[i]);
  return FinishImport(workspace.program, feeds, fetches, std::move(workspace.weights));
}

}  // namespace

Model Import(const std::filesystem::path& file, Outline* outline) {
  return Loading(file, [&] {
    const importing::Source source(file);
    if (outline != nullptr) *outline = source.MakeOutline();
    return TranslateSource(source);
  });
}

}  // namespace oarlock::onnx
