#include "operators/interchange/onnx/import/tensors.h"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <fstream>

#include "framework/formats/own_files.h"
#include "framework/limits.h"
#include "operators/interchange/onnx/element_type.h"
#include "operators/interchange/onnx/import/code_types.h"
#include "operators/interchange/onnx/import/model_file.h"

namespace oarlock::onnx::importing {
namespace {

namespace fs = std::filesystem;

std::string ExternalSetting(const proto::Tensor& source, std::string_view key) {
  const auto found = std::ranges::find(source.external_data(), key, &proto::Entry::key);
  return found != source.external_data().end() ? found->value() : "";
}

int64_t ExternalNumber(const proto::Tensor& source, std::string_view key, int64_t otherwise) {
  const std::string text = ExternalSetting(source, key);
  int64_t number = otherwise;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  Require(text.empty() || (error == std::errc() && *end == '\0' && number >= 0), "the ", key,
          " of its data cannot be '", text, "'");
  return number;
}

Tensor ReadExternal(const proto::Tensor& source, const TensorType& type, const fs::path& model) {
  const fs::path path = DataFile(ExternalSetting(source, "location"), model);
  const int64_t offset = ExternalNumber(source, "offset", 0);
  const int64_t length = ExternalNumber(source, "length", type.Bytes());
  Require(length == type.Bytes(), "it needs ", type.Bytes(), " bytes, but its data has ", length);
  const auto size = static_cast<int64_t>(fs::file_size(path));
  Require(offset <= size && length <= size - offset, "its data lies past the end of ", path,
          ", as after a download that stopped");
  Tensor tensor(type);
  std::ifstream file(path, std::ios::binary);
  if (!file.seekg(offset).read(reinterpret_cast<char*>(tensor.data()), length))
    Fail(ErrorKind::kFile, "cannot read ", path);
  return tensor;
}

// From raw_data, or from another file.
Tensor ReadBytes(const proto::Tensor& source, const TensorType& type, const ModelFile& model) {
  if (source.data_location() == 1) return ReadExternal(source, type, model.path());
  const int64_t size = model.RawDataSize(source);
  Require(size == type.Bytes(), "it needs ", type.Bytes(), " bytes, but has ", size);
  Tensor tensor(type);
  model.ReadRawData(source, tensor.bytes());
  return tensor;
}

template <class T, class List, class Convert>
Tensor ReadList(const Shape& shape, const List& list, const Convert& convert) {
  Require(std::ssize(list) == shape.Count(), "it needs ", shape.Count(), " elements, but has ",
          list.size());
  Tensor tensor({DTypeOf<T>(), shape});
  std::transform(list.begin(), list.end(), tensor.elements<T>().begin(), convert);
  return tensor;
}

// Codes of under 8 bits share bytes, the first in the low bits.
Tensor ReadCodes(const proto::Tensor& source, const CodeType& type, const Shape& shape,
                 bool has_bytes, const ModelFile& model) {
  const auto low_byte = [](int element) { return static_cast<uint8_t>(element); };
  const auto low_half = [](int element) { return element & 0xFFFF; };
  if (type.bits == 16 && !has_bytes) return ReadList<int32_t>(shape, source.int32_data(), low_half);
  const Shape size = {CeilDiv(shape.Count() * type.bits, 8)};
  const Tensor bytes = has_bytes ? ReadBytes(source, {DType::kUInt8, size}, model)
                                 : ReadList<uint8_t>(size, source.int32_data(), low_byte);
  if (type.bits == 16) {
    const auto* halves = reinterpret_cast<const uint16_t*>(bytes.data());
    return ReadList<int32_t>(shape, std::span(halves, shape.Count()), low_half);
  }
  Tensor codes({type.dtype, shape});
  int64_t bit = 0;
  for (std::byte& code : codes.bytes()) {
    const int64_t field = std::to_integer<int>(bytes.data()[bit / 8]) >> bit % 8;
    code = static_cast<std::byte>(((field - type.Lowest()) & type.Mask()) + type.Lowest());
    bit += type.bits;
  }
  return codes;
}

Tensor Decode(const proto::Tensor& source, const ModelFile& model) {
  const int element_type = source.data_type();
  const DType dtype =
      IsNarrow(element_type) ? NarrowDType(element_type) : HoldingDType(element_type);
  const Shape shape(source.dims().begin(), source.dims().end());
  Require(std::ranges::all_of(shape, [](int64_t size) { return size >= 0; }),
          "it cannot have the shape ", shape);
  RequireWithinLimits(shape, "it");
  const bool has_bytes = source.has_raw_data() || source.data_location() == 1;

  if (const std::optional<CodeType> type = FindCodeType(element_type))
    return ReadCodes(source, *type, shape, has_bytes, model);
  if (has_bytes && dtype != DType::kBool) return ReadBytes(source, {dtype, shape}, model);
  return VisitAnyDType(dtype, [&]<class T>(T) {
    const auto read = [&](const auto& list) {
      return ReadList<T>(shape, list, [](auto element) {
        if constexpr (kIsShortFloat<T>) {
          return std::bit_cast<T>(static_cast<uint16_t>(element));
        } else {
          return static_cast<T>(element);
        }
      });
    };
    if (has_bytes)
      return read(ReadBytes(source, {DType::kUInt8, shape}, model).elements<uint8_t>());
    if (dtype == DType::kFloat32) return read(source.float_data());
    if (dtype == DType::kFloat64) return read(source.double_data());
    return dtype == DType::kInt64 ? read(source.int64_data()) : read(source.int32_data());
  });
}

}  // namespace

std::string ElementName(int64_t element_type) {
  constexpr std::array kNames = {
      "undefined",      "float32",  "uint8",        "int8",           "uint16",
      "int16",          "int32",    "int64",        "string",         "bool",
      "float16",        "float64",  "uint32",       "uint64",         "complex64",
      "complex128",     "bfloat16", "float8e4m3fn", "float8e4m3fnuz", "float8e5m2",
      "float8e5m2fnuz", "uint4",    "int4",         "float4e2m1",     "float8e8m0",
      "uint2",          "int2"};
  return element_type >= 0 && element_type < std::ssize(kNames)
             ? kNames[element_type]
             : Str("element type ", element_type);
}

std::optional<DType> FindDType(int64_t element_type) {
  if (IsNarrow(element_type)) return DType::kFloat32;
  const auto* found = std::ranges::find(kDTypes, element_type, ElementType);
  return found != kDTypes.end() ? std::optional(*found) : std::nullopt;
}

DType DTypeFor(int64_t element_type) {
  const std::optional<DType> dtype = FindDType(element_type);
  if (!dtype)
    Fail(ErrorKind::kUnsupported, "Oarlock has no tensors of ", ElementName(element_type));
  return *dtype;
}

DType HoldingDType(int64_t element_type) {
  const std::optional<CodeType> type = FindCodeType(element_type);
  return type ? type->dtype : DTypeFor(element_type);
}

fs::path DataFile(const std::string& location, const fs::path& model_file) {
  Require(!model_file.empty(), "it has external data in '", location,
          "', but a model in memory has no folder; load the model from its file, or "
          "save it without external data");
  fs::path file = OwnFile(fs::absolute(model_file).parent_path(), location, model_file);
  Require(!file.empty(), "its data is said to be in '", location,
          "', which is no file in the model's folder");
  std::error_code ignored;
  if (!fs::exists(file, ignored))
    Fail(ErrorKind::kFileNotFound, "its data file ", file, " is missing");
  return file;
}

std::optional<fs::path> ExternalFile(const proto::Tensor& source, const fs::path& model_file) {
  if (source.data_location() != 1) return std::nullopt;
  return DataFile(ExternalSetting(source, "location"), model_file);
}

Tensor ReadTensor(const proto::Tensor& source, const ModelFile& model) {
  try {
    return Decode(source, model);
  } catch (const Error& reason) {
    Fail(reason.kind(), "the tensor '", source.name(), "': ", reason.what());
  }
}

}  // namespace oarlock::onnx::importing
