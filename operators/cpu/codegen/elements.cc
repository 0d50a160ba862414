#include "operators/cpu/codegen/elements.h"

#include <algorithm>
#include <bit>
#include <functional>
#include <set>

namespace oarlock::cpu {
namespace {

// The lanes of a vector with this many elements are broadcast from memory. A product broadcasts all
// of them, and shuffles would take a port from its multiplications.
constexpr int kLeastSpreadLanes = 8;

}  // namespace

int ElementPacker::LanesOf(DType dtype) const {
  return builder_.program.vector_bytes / static_cast<int>(ItemSize(dtype));
}

std::vector<Chunk> ElementPacker::Cut(const Shape& shape, DType lanes) const {
  const int64_t size = shape.Count();
  const int64_t most = LanesOf(lanes);
  int64_t row = 1;
  for (const int64_t length : shape) row = length > 1 ? length : row;
  if (row <= most) row = most / row * row;
  std::vector<Chunk> chunks;
  for (int64_t begin = 0; begin < size; begin += chunks.back().count)
    chunks.push_back({begin, static_cast<int>(std::min({most, row - begin % row, size - begin}))});
  return chunks;
}

LaneWriter ElementPacker::WriterFor(DType lanes, int count) const {
  const auto bytes = std::bit_ceil(static_cast<uint64_t>(count * ItemSize(lanes)));
  return {builder_, lanes, std::max(static_cast<int>(bytes), 16)};
}

LaneType ElementPacker::MaskTypeOf(std::span<const Element> bools) const {
  const int value = bools.front().value;
  const bool wide = value != kNoValue ? contents_[value].lane_bytes == 8
                                      : std::ssize(bools) <= LanesOf(DType::kInt64);
  return {wide ? DType::kInt64 : DType::kInt32, true};
}

void ElementPacker::Note(int value, Contents contents) {
  contents_.resize(builder_.program.instructions.size());
  contents_[value] = contents;
}

void ElementPacker::Unpack(int value, DType lanes, int count, Elements& elements, bool padded) {
  const auto filled = static_cast<int>(WriterFor(lanes, count).bytes / ItemSize(lanes));
  Note(value, {count, padded ? filled : count, ItemSize(lanes)});
  for (int lane = 0; lane < count; ++lane) elements.push_back({value, 0, lane});
}

int ElementPacker::Load(const Element& first, int count, LaneType type, int index, int64_t scale) {
  return builder_.Add({.op = count == 1 ? LaneOp::kBroadcast : LaneOp::kLoad,
                       .dtype = type.lanes,
                       .bytes = WriterFor(type.lanes, count).bytes,
                       .inputs = {index, kNoValue, kNoValue},
                       .immediate = first.position,
                       .pointer = first.pointer,
                       .count = count,
                       .scale = scale,
                       .bools = type.bools});
}

void ElementPacker::Store(int value, const Element& first, int count, LaneType type) {
  builder_.Add({.op = LaneOp::kStore,
                .dtype = type.lanes,
                .bytes = WriterFor(type.lanes, count).bytes,
                .inputs = {value, kNoValue, kNoValue},
                .immediate = first.position,
                .pointer = first.pointer,
                .count = count,
                .bools = type.bools});
}

int ElementPacker::Broadcast(const Element& element, LaneType type, int bytes) {
  const bool in_memory = element.value == kNoValue;
  const int value = builder_.Add({.op = in_memory ? LaneOp::kBroadcast : LaneOp::kSpread,
                                  .dtype = type.lanes,
                                  .bytes = bytes,
                                  .inputs = {element.value, kNoValue, kNoValue},
                                  .immediate = element.position,
                                  .pointer = element.pointer,
                                  .count = 1,
                                  .bools = in_memory && type.bools});
  Note(value, {1, static_cast<int>(bytes / ItemSize(type.lanes)), ItemSize(type.lanes)});
  return value;
}

// Elements that lie within a vector's length of each other share a load.
void ElementPacker::LoadFromMemory(Wanted& wanted, LaneType type, int bytes) {
  const int64_t size = type.bools ? 1 : ItemSize(type.lanes);
  while (true) {
    const Element first = std::ranges::min(wanted);
    if (first.value != kNoValue) return;
    const auto is_near = [&](const Element& element) {
      return element.value == kNoValue && element.pointer == first.pointer &&
             element.position - first.position < LanesOf(type.lanes) * size;
    };
    int count = 1;
    for (const Element& element : wanted) {
      if (is_near(element))
        count = std::max(count, static_cast<int>((element.position - first.position) / size) + 1);
    }
    const int value = count == 1 ? Broadcast(first, type, bytes) : Load(first, count, type);
    if (count > 1) Note(value, {count, count, ItemSize(type.lanes)});
    for (Element& element : wanted) {
      if (is_near(element)) element = {value, 0, (element.position - first.position) / size};
    }
  }
}

// Returns a vector that has the wanted lanes of `value` where they are wanted.
int ElementPacker::MoveIntoPlace(int value, const Wanted& wanted, const LaneWriter& writer) {
  const Contents contents = contents_[value];
  const int64_t words = ItemSize(writer.dtype) / 4;
  const int64_t source_words = contents.lane_bytes / 4;
  bool in_place = words == source_words;
  LaneConstant sources = {};
  std::set<int64_t> shifts;
  for (int lane = 0; lane < std::ssize(wanted); ++lane) {
    if (wanted[lane].value != value) continue;
    in_place &=
        lane < contents.filled && wanted[lane].position == std::min(lane, contents.count - 1);
    shifts.insert(wanted[lane].position - lane);
    // Only masks change their width, and all words of a mask's lane are equal.
    for (int64_t word = 0; word < words; ++word)
      sources[lane * words + word] = wanted[lane].position * source_words + word % source_words;
  }
  if (in_place) return value;
  // A shifted slice takes a vector's lanes for two chunks. One rotation serves both.
  if (const int64_t all = writer.bytes / 4;
      shifts.size() == 1 && words == source_words &&
      builder_.program.instructions[value].bytes == writer.bytes) {
    for (int64_t word = 0; word < all; ++word)
      sources[word] = (word + *shifts.begin() * words + all) % all;
  }
  const int source_bytes = static_cast<int>(std::bit_ceil(4 * (std::ranges::max(sources) + 1)));
  return writer.Op(LaneOp::kPermute, value,
                   builder_.Constant(sources, std::max(writer.bytes, source_bytes)));
}

int ElementPacker::Pack(std::span<const Element> elements, LaneType type, bool padded) {
  const LaneWriter writer = WriterFor(type.lanes, static_cast<int>(elements.size()));
  const int64_t lane_bytes = ItemSize(type.lanes);
  Wanted wanted(elements.begin(), elements.end());
  if (padded) wanted.resize(writer.bytes / lane_bytes, elements.back());
  const Element first = wanted.front();
  if (first.value != kNoValue && writer.bytes > 16 &&
      std::ranges::count(wanted, first) == std::ssize(wanted) &&
      contents_[first.value].count >= std::min(kLeastSpreadLanes, LanesOf(type.lanes)) &&
      contents_[first.value].lane_bytes == lane_bytes)
    return Broadcast(first, type, writer.bytes);
  LoadFromMemory(wanted, type, writer.bytes);

  int packed = kNoValue;
  for (auto element = wanted.begin(); element != wanted.end(); ++element) {
    const int value = element->value;
    if (std::ranges::find(wanted.begin(), element, value, &Element::value) != element) continue;
    const int part = MoveIntoPlace(value, wanted, writer);
    LaneConstant mask = {};
    for (int64_t word = 0; word < std::ssize(wanted) * lane_bytes / 4; ++word)
      mask[word] = wanted[word * 4 / lane_bytes].value == value ? ~0U : 0;
    packed = packed == kNoValue
                 ? part
                 : writer.Op(LaneOp::kSelect, builder_.Constant(mask, writer.bytes), part, packed);
  }
  return packed;
}

}  // namespace oarlock::cpu
