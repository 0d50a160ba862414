#include "operators/interchange/onnx/import/model_file.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>

#include <algorithm>
#include <limits>
#include <utility>

#include "framework/error.h"

namespace oarlock::onnx::importing {
namespace {

void RequireIntact(bool holds) {
  Require(holds,
          "it starts as an ONNX model, but is damaged or was cut short, or its graphs nest more "
          "than 30 deep");
}

// Presents a file to protobuf as a stream in which a skip reads nothing.
class SeekingStream final : public google::protobuf::io::CopyingInputStream {
 public:
  explicit SeekingStream(const InputFile& file) : file_(file) {}

  int Read(void* buffer, int size) override {
    const int64_t offset = position_;
    const int count = Skip(size);
    file_.ReadAt(offset, {static_cast<std::byte*>(buffer), static_cast<size_t>(count)});
    return count;
  }

  int Skip(int count) override {
    const auto skipped = static_cast<int>(std::min<int64_t>(count, file_.size() - position_));
    position_ += skipped;
    return skipped;
  }

 private:
  const InputFile& file_;
  int64_t position_ = 0;
};

// Walks protobuf's wire format from the start of a file to its end.
class WireWalker {
 public:
  explicit WireWalker(const InputFile& file) : file_(file), stream_(file) {}

  // Parses the next `length` bytes into `message`, except for each length-delimited field with the
  // given number. For such a field it calls `visit(offset, length)` with the place of its contents,
  // which lie within the message. `visit` may parse them with a nested call.
  //
  // The fields in between go to protobuf's own parser, a run at a time. The format defines merging
  // the parts of a message to be the same as parsing the whole.
  template <class Visit>
  void ParseExcept(int number, int64_t length, google::protobuf::MessageLite& message,
                   const Visit& visit) {
    int64_t unparsed = position();
    const int64_t end = unparsed + length;
    while (position() < end) {
      const int64_t start = position();
      const uint64_t tag = ReadVarint();
      RequireIntact(tag >> kWireTypeBits != 0 && tag <= std::numeric_limits<uint32_t>::max());
      const uint64_t wire_type = tag % (1 << kWireTypeBits);
      const uint64_t size = ReadToContents(wire_type);
      const int64_t offset = position();
      RequireIntact(std::cmp_less_equal(size, end - offset));
      const int64_t next = offset + static_cast<int64_t>(size);
      if (wire_type == kLengthDelimited && std::cmp_equal(tag >> kWireTypeBits, number)) {
        Merge(unparsed, start, message);
        visit(offset, next - offset);
        unparsed = next;
      }
      RequireIntact(input_.Skip(static_cast<int>(next - position())));
    }
    Merge(unparsed, end, message);
  }

 private:
  static constexpr int kWireTypeBits = 3;
  // ONNX has no groups, which are the other two wire types.
  static constexpr uint64_t kVarint = 0;
  static constexpr uint64_t kFixed64 = 1;
  static constexpr uint64_t kLengthDelimited = 2;
  static constexpr uint64_t kFixed32 = 5;

  int64_t position() const { return input_.CurrentPosition(); }

  uint64_t ReadVarint() {
    uint64_t number = 0;
    RequireIntact(input_.ReadVarint64(&number));
    return number;
  }

  // Reads the varint that follows a field's tag, if there is one. Returns how many bytes of the
  // field are left.
  uint64_t ReadToContents(uint64_t wire_type) {
    if (wire_type == kFixed64) return sizeof(uint64_t);
    if (wire_type == kFixed32) return sizeof(uint32_t);
    RequireIntact(wire_type == kVarint || wire_type == kLengthDelimited);
    const uint64_t number = ReadVarint();
    return wire_type == kLengthDelimited ? number : 0;
  }

  void Merge(int64_t begin, int64_t end, google::protobuf::MessageLite& message) const {
    if (begin < end) RequireIntact(message.MergeFromString(file_.ReadText(begin, end - begin)));
  }

  const InputFile& file_;
  SeekingStream stream_;
  google::protobuf::io::CopyingInputStreamAdaptor buffered_{&stream_};
  google::protobuf::io::CodedInputStream input_{&buffered_};
};

}  // namespace

ModelFile::ModelFile(const InputFile& file) : file_(file) {
  Require(file.size() < std::numeric_limits<int>::max(),
          "an ONNX file cannot be above 2 GiB; export it with external data");
  WireWalker walker(file);
  const auto parse_initializer = [&](int64_t /*offset*/, int64_t size) {
    proto::Tensor& tensor = *model_.mutable_graph()->add_initializer();
    walker.ParseExcept(proto::Tensor::kRawDataFieldNumber, size, tensor,
                       [&](int64_t offset, int64_t length) {
                         tensor.set_raw_data("");
                         skipped_[&tensor] = {offset, length};
                       });
  };
  const auto parse_graph = [&](int64_t /*offset*/, int64_t size) {
    walker.ParseExcept(proto::Graph::kInitializerFieldNumber, size, *model_.mutable_graph(),
                       parse_initializer);
  };
  walker.ParseExcept(proto::Model::kGraphFieldNumber, file.size(), model_, parse_graph);
  RequireIntact(model_.has_graph() && model_.opset_import_size() > 0);
}

int64_t ModelFile::RawDataSize(const proto::Tensor& tensor) const {
  const auto found = skipped_.find(&tensor);
  return found != skipped_.end() ? found->second.length : std::ssize(tensor.raw_data());
}

void ModelFile::ReadRawData(const proto::Tensor& tensor, std::span<std::byte> bytes) const {
  Require(std::ssize(bytes) == RawDataSize(tensor), "its raw data has another size");
  if (const auto found = skipped_.find(&tensor); found != skipped_.end()) {
    file_.ReadAt(found->second.offset, bytes);
  } else {
    std::ranges::copy(std::as_bytes(std::span(tensor.raw_data())), bytes.data());
  }
}

}  // namespace oarlock::onnx::importing
