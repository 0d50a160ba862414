#include "framework/formats/content.h"

#include <algorithm>
#include <array>
#include <string>

#include "framework/platform/file.h"

namespace oarlock {
namespace {

using namespace std::string_view_literals;

struct Signature {
  std::string_view bytes;
  FileKind kind;
  size_t offset = 0;
};

// The first matching signature decides. Ours comes first, because our files start with a length,
// whose bytes could match any other signature.
constexpr std::array kSignatures = {
    Signature{"\0\0\0\0{"sv, {Content::kOurs, "a file of Oarlock's"}, 4},
    Signature{"\x80",
              {Content::kPickle,
               "a pickle, such as a .pdparams file of training weights; export the model for "
               "inference"}},
    Signature{
        "version https://git-lfs",
        {Content::kFailedDownload, "a Git LFS pointer; fetch the real file with git lfs pull"}},
    Signature{"PK\3\4", {Content::kArchive, "a zip archive; unpack it first"}},
    Signature{"ustar", {Content::kArchive, "a tar archive; unpack it first"}, 257},
    Signature{"\x1f\x8b", {Content::kArchive, "a gzip archive; unpack it first"}},
    Signature{"BZh", {Content::kArchive, "a bzip2 archive; unpack it first"}},
    Signature{"7zXZ", {Content::kArchive, "an xz archive; unpack it first"}, 1},
    Signature{"\x28\xb5\x2f\xfd", {Content::kArchive, "a zstd archive; unpack it first"}},
    Signature{"7z\xbc\xaf", {Content::kArchive, "a 7z archive; unpack it first"}},
    Signature{"Rar!", {Content::kArchive, "a rar archive; unpack it first"}},
};

}  // namespace

FileKind KindOfHead(std::string_view head) {
  const auto holds = [&](size_t offset, std::string_view text) {
    return offset <= head.size() && head.substr(offset).starts_with(text);
  };
  const auto mentions = [&](std::string_view key) {
    return head.find(key) != std::string_view::npos;
  };

  if (head.empty()) return {Content::kFailedDownload, "empty, as after a download that stopped"};
  if (holds(0, "\0\0\0\0"sv.substr(0, head.size())))
    return {Content::kPaddleWeights, "a file of tensors without names, such as a .pdiparams file"};
  for (const auto& [signature, kind, offset] : kSignatures) {
    if (holds(offset, signature)) return kind;
  }
  // A ProgramDesc starts with a block, which starts with its index, 0.
  if (head[0] == '\n' && head.substr(0, 8).find("\x08\0"sv) != std::string_view::npos)
    return {Content::kPaddleProgram, "a Paddle program"};
  if (head[0] == '\n' && head.size() < 8)
    return {Content::kFailedDownload, "a few bytes long, as after a download that stopped"};
  const size_t text = head.find_first_not_of(" \t\r\n\xef\xbb\xbf");
  if (holds(text, "{")) {
    if (mentions("\"base_code\"") || mentions("\"regions\""))
      return {Content::kPaddleJson, "a Paddle program"};
    return {Content::kUnknown, "JSON, but no Paddle program, or one that was cut short"};
  }
  if (holds(text, "<"))
    return {Content::kFailedDownload, "a web page, which a download gave in place of the file"};
  // An ONNX model starts with the version of its format.
  if (head[0] == '\x08') return {Content::kOnnx, "an ONNX model"};
  return {Content::kUnknown, "no model of Oarlock's, of Paddle's or in ONNX"};
}

FileKind KindOfFile(const InputFile& file) {
  return KindOfHead(file.ReadText(0, std::min(file.size(), kFileHeadBytes)));
}

FileKind KindOfFile(const std::filesystem::path& path) { return KindOfFile(InputFile(path)); }

}  // namespace oarlock
