// Parses an ONNX file without loading its weights.
//
// Nearly all of a large file is the raw_data of the main graph's initializers:
//
//   Model { ..., graph { ..., initializer { ..., raw_data }, ... }, ... }
//
// The parser notes where each such field lies and skips it. Its bytes are later read once, straight
// into their tensor. The positions are kept outside the parsed message, so no field of a file can
// state one.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <unordered_map>

#include "framework/platform/file.h"
#include "operators/interchange/onnx/onnx.pb.h"

namespace oarlock::onnx::importing {

class ModelFile {
 public:
  // `file` must outlive this object. Fails if the file is damaged or was cut short.
  explicit ModelFile(const InputFile& file);
  ModelFile(const ModelFile&) = delete;
  ModelFile& operator=(const ModelFile&) = delete;

  // The path is empty for a model in memory.
  const std::filesystem::path& path() const { return file_.path(); }
  // A tensor's has_raw_data() is as in the file, but its raw_data() may have been left empty.
  const proto::Model& model() const { return model_; }

  // These give the raw_data of any tensor of model(). `bytes` must have exactly its size.
  int64_t RawDataSize(const proto::Tensor& tensor) const;
  void ReadRawData(const proto::Tensor& tensor, std::span<std::byte> bytes) const;

 private:
  struct Extent {
    int64_t offset;
    int64_t length;
  };

  const InputFile& file_;
  proto::Model model_;
  std::unordered_map<const proto::Tensor*, Extent> skipped_;
};

}  // namespace oarlock::onnx::importing
