// Tells what a file is from its first bytes, whatever its name.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string_view>

namespace oarlock {

class InputFile;

enum class Content : uint8_t {
  kOurs,
  kPaddleProgram,
  kPaddleJson,
  kPaddleWeights,
  kOnnx,
  kPickle,
  kArchive,
  kFailedDownload,
  kUnknown,
};

inline bool IsPaddleProgram(Content content) {
  return content == Content::kPaddleProgram || content == Content::kPaddleJson;
}

struct FileKind {
  Content content;
  // Completes "it is ..." in an error, as in "a zip archive; unpack it first".
  std::string_view what;
};

// How many of a file's first bytes decide its kind.
inline constexpr int64_t kFileHeadBytes = 512;

// `head` is the first kFileHeadBytes of a file, or all of a shorter one.
FileKind KindOfHead(std::string_view head);
FileKind KindOfFile(const InputFile& file);
FileKind KindOfFile(const std::filesystem::path& path);

}  // namespace oarlock
