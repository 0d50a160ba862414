// An ONNX file, parsed, and what can be told of it before it is translated.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "framework/formats/metadata.h"
#include "operators/interchange/onnx/import/model_file.h"
#include "operators/interchange/onnx/onnx.pb.h"
#include "operators/interchange/outline.h"

namespace oarlock::onnx::importing {

using Nodes = google::protobuf::RepeatedPtrField<proto::Node>;
using Opsets = google::protobuf::RepeatedPtrField<proto::OperatorSet>;

// The last opset that the translations have been read against.
inline constexpr int64_t kNewestOpset = 29;

// The version of ONNX's own operators, or 0.
int64_t OpsetIn(const Opsets& opsets);
// The node's type, after its domain unless that is ONNX's own: "com.microsoft.Gelu".
std::string FullType(const proto::Node& node);

// As in "float32[batch, 3, ?]".
std::string TypeText(const proto::ValueInfo& value);

class Source {
 public:
  // `file` must outlive this object.
  explicit Source(const InputFile& file);
  Source(const Source&) = delete;
  Source& operator=(const Source&) = delete;

  const ModelFile& file() const { return file_; }
  const proto::Model& model() const { return model_; }
  // The graph's inputs, less those that an initializer gives a value.
  std::vector<const proto::ValueInfo*> Feeds() const;
  // The model's own function that the node calls, or null.
  const proto::Function* FindFunction(const proto::Node& node) const;

  ModelMetadata Metadata() const;
  Outline MakeOutline() const;
  // Names all ops and types that Oarlock lacks, in one error.
  void RequireSupport() const;

 private:
  template <class Visit>
  void ForEachNode(const Visit& visit) const;
  bool IsSupported(const proto::Node& node) const;

  const ModelFile file_;
  const proto::Model& model_ = file_.model();
  std::map<std::vector<std::string>, const proto::Function*> functions_;
};

}  // namespace oarlock::onnx::importing
