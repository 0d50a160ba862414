#include "framework/formats/safetensors.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <bit>
#include <cinttypes>
#include <cstdio>
#include <vector>

#include "framework/bools.h"
#include "framework/formats/json.h"
#include "framework/limits.h"
#include "framework/platform/file.h"

namespace oarlock {
namespace {

static_assert(std::endian::native == std::endian::little);

using Json = nlohmann::json;

constexpr uint64_t kMaxHeaderBytes = 100'000'000;  // The format's own limit.
constexpr int kMaxHeaderDepth = 4;
// The checksum is XXH3 of the whole file, with its own 16 digits taken as zeros.
constexpr std::string_view kChecksumKey = R"("checksum":")";
constexpr size_t kChecksumDigits = 16;

std::string_view TypeCode(DType dtype) {
  switch (dtype) {
    case DType::kBool:
      return "BOOL";
    case DType::kInt32:
      return "I32";
    case DType::kInt64:
      return "I64";
    case DType::kFloat32:
      return "F32";
    case DType::kFloat64:
      return "F64";
    case DType::kUInt8:
      return "U8";
    case DType::kInt8:
      return "I8";
    case DType::kInt16:
      return "I16";
    case DType::kFloat16:
      return "F16";
    case DType::kBFloat16:
      return "BF16";
  }
  return "";
}

std::string Checksum(std::string header, const std::vector<Tensor>& tensors) {
  header.replace(header.find(kChecksumKey) + kChecksumKey.size(), kChecksumDigits, kChecksumDigits,
                 '0');
  XXH3_state_t state;
  XXH3_64bits_reset(&state);
  XXH3_64bits_update(&state, header.data(), header.size());
  for (const Tensor& tensor : tensors)
    XXH3_64bits_update(&state, tensor.data(), tensor.bytes().size());
  std::string digits(kChecksumDigits, '0');
  std::snprintf(digits.data(), digits.size() + 1, "%016" PRIx64, XXH3_64bits_digest(&state));
  return digits;
}

struct Record {
  std::string name;
  TensorType type;
  int64_t begin;
  int64_t end;
};

Record ParseRecord(const std::string& name, const Json& entry) {
  const auto code = entry.at("dtype").get<std::string>();
  const auto* dtype =
      std::find_if(kDTypes.begin(), kDTypes.end(), [&](DType d) { return TypeCode(d) == code; });
  Require(dtype != kDTypes.end(), "'", name, "' has the unsupported type ", code);
  const Json& offsets = entry.at("data_offsets");
  Record record{name,
                {*dtype, JsonIntegers(entry.at("shape"))},
                JsonInteger(offsets.at(0)),
                JsonInteger(offsets.at(1))};
  RequireWithinLimits(record.type.shape, "'", name, "'");
  Require(record.type.shape.IsKnown() && record.begin >= 0 && record.end >= record.begin &&
              record.end - record.begin == record.type.Bytes(),
          "it is damaged: the size of '", name, "' does not match its shape");
  return record;
}

// The JSON library allocates even to free a tree, so running out of memory while a tree exists
// would terminate the process. This makes a trial allocation first, which fails with an ordinary
// error.
void RequireMemoryForTree(int64_t text_bytes) {
  constexpr int64_t kHeapStep = 256 << 10;  // glibc grows its heap by 128 KiB more than is needed.
  constexpr int64_t kMost = 64 << 20;
  const Tensor probe({DType::kUInt8, {std::min(24 * text_bytes + kHeapStep, kMost)}});
}

// Fills in the file's metadata. The tree is gone on return, before the tensors take memory.
std::vector<Record> ParseHeader(const std::string& header, TensorFile& file) {
  // The depth is checked separately, because the parser's own way to track it takes time quadratic
  // in the number of tensors.
  Require(NestsWithin(header, kMaxHeaderDepth), "it is not a safetensors file");
  RequireMemoryForTree(std::ssize(header));
  const Json root = Json::parse(header);
  std::vector<Record> records;
  for (const auto& [name, entry] : root.items()) {
    if (name == "__metadata__") {
      entry.get_to(file.metadata);
    } else {
      records.push_back(ParseRecord(name, entry));
    }
  }
  return records;
}

TensorFile Read(InputFile& input, ChecksumRule rule) {
  uint64_t header_size = 0;
  Require(input.size() > 8, "it has only ", input.size(), " bytes");
  input.Read(std::as_writable_bytes(std::span(&header_size, 1)));
  Require(header_size <= kMaxHeaderBytes,
          "it is not a safetensors file, or its header is above the limit of 100 MB");
  const int64_t data_size = input.size() - 8 - static_cast<int64_t>(header_size);
  Require(data_size >= 0, "it is cut short, inside its header");
  std::string header(header_size, ' ');
  input.Read(std::as_writable_bytes(std::span(header)));

  TensorFile file;
  std::vector<Record> records = ParseHeader(header, file);
  Require(rule == ChecksumRule::kIgnore ||
              (!file.metadata.empty() && header.find(kChecksumKey) != std::string::npos),
          "it has no checksum, so it is damaged or was not written by Oarlock");
  std::sort(records.begin(), records.end(), [](const Record& a, const Record& b) {
    return std::pair(a.begin, a.end) < std::pair(b.begin, b.end);
  });
  int64_t end = 0;
  for (const Record& record : records) {
    Require(record.begin == end, "it is damaged: '", record.name, "' is out of place");
    end = record.end;
  }
  Require(end <= data_size, "it is cut short by ", end - data_size, " bytes");
  Require(end == data_size, "it has ", data_size - end, " bytes too many");

  std::vector<Tensor> tensors;
  for (const Record& record : records) {
    input.Read(tensors.emplace_back(record.type).bytes());
    file.tensors[record.name] = tensors.back();
  }
  Require(rule == ChecksumRule::kIgnore || file.metadata["checksum"] == Checksum(header, tensors),
          "it is damaged: its checksum does not match");
  for (const Tensor& tensor : tensors) NormalizeBools(tensor);
  return file;
}

}  // namespace

void WriteTensorFile(const std::filesystem::path& path, const TensorFile& file) {
  // Widest elements first, so that every tensor is aligned for readers that map the file.
  std::vector<std::pair<std::string, Tensor>> ordered(file.tensors.begin(), file.tensors.end());
  std::stable_sort(ordered.begin(), ordered.end(), [](const auto& a, const auto& b) {
    return ItemSize(a.second.dtype()) > ItemSize(b.second.dtype());
  });
  constexpr int64_t kTextPerTensor = 128;
  RequireMemoryForTree(kTextPerTensor * std::ssize(ordered));
  Json root = {{"__metadata__", file.metadata}};
  root["__metadata__"]["checksum"] = std::string(kChecksumDigits, '0');
  std::vector<Tensor> tensors;
  int64_t offset = 0;
  for (const auto& [name, tensor] : ordered) {
    Require(name != "__metadata__", "a variable named '", name, "' cannot be saved");
    const int64_t end = offset + tensor.type().Bytes();
    root[name] = {{"dtype", TypeCode(tensor.dtype())},
                  {"shape", Ints(tensor.shape())},
                  {"data_offsets", {offset, end}}};
    offset = end;
    tensors.push_back(tensor);
  }
  std::string header = root.dump();
  header.resize(RoundUp(std::ssize(header), 8), ' ');
  Require(header.size() <= kMaxHeaderBytes, "cannot save to ", path,
          ": its list of tensors and its metadata are above the limit of 100 MB");
  header.replace(header.find(kChecksumKey) + kChecksumKey.size(), kChecksumDigits,
                 Checksum(header, tensors));

  const uint64_t header_size = header.size();
  std::vector<std::span<const std::byte>> pieces = {std::as_bytes(std::span(&header_size, 1)),
                                                    std::as_bytes(std::span(header))};
  for (const Tensor& tensor : tensors) pieces.emplace_back(tensor.bytes());
  ReplaceFile(path, pieces);
}

TensorFile ReadTensorFile(InputFile& input, ChecksumRule rule) {
  try {
    return Read(input, rule);
  } catch (const Json::exception&) {
    Fail(ErrorKind::kValue, "cannot load ", input.name(), ": its header is damaged");
  } catch (const Error& reason) {
    Fail(reason.kind(), "cannot load ", input.name(), ": ", reason.what());
  }
}

TensorFile ReadTensorFile(const std::filesystem::path& path) {
  InputFile input(path);
  return ReadTensorFile(input);
}

}  // namespace oarlock
