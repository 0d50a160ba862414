// The step of a small loop is compiled with each tensor as a list of its elements, each of which is
// a lane of some vector or lies in memory. So a view, a copy or a concat costs no instruction. Only
// an op that needs the elements side by side has them packed, by as few shuffles as it takes.
#pragma once

#include <span>
#include <vector>

#include "framework/shape.h"
#include "operators/lanes/tracing.h"

namespace oarlock::cpu {

struct Element {
  int value = kNoValue;
  int pointer = 0;       // Only if it has no value.
  int64_t position = 0;  // Its lane, or its offset in bytes from the pointer.

  auto operator<=>(const Element&) const = default;
};

using Elements = std::vector<Element>;

// Consecutive elements that share a vector.
struct Chunk {
  int64_t begin;
  int count;
};

// How the elements of a type are held.
struct LaneType {
  DType lanes;
  bool bools = false;  // They are masks, as wide as `lanes`.
};

class ElementPacker {
 public:
  explicit ElementPacker(LaneBuilder& builder) : builder_(builder) {}

  int LanesOf(DType dtype) const;
  // Cuts a tensor into vectors. A vector has whole rows of it, or a part of one row.
  std::vector<Chunk> Cut(const Shape& shape, DType lanes) const;
  // The writer for the shortest vectors that hold this many lanes.
  LaneWriter WriterFor(DType lanes, int count) const;
  // The type for masks that suits these bools best.
  LaneType MaskTypeOf(std::span<const Element> bools) const;

  // Returns a vector with the elements in its first lanes. With `padded`, the last element fills
  // the other lanes. Arithmetic needs that, since stray lanes could decay into slow subnormal
  // numbers.
  int Pack(std::span<const Element> elements, LaneType type, bool padded = true);
  // Appends the first `count` lanes of a vector to `elements`. `padded` is as above.
  void Unpack(int value, DType lanes, int count, Elements& elements, bool padded = true);

  // `index` is an int64 that moves the address by `scale` bytes for each unit.
  int Load(const Element& first, int count, LaneType type, int index = kNoValue, int64_t scale = 0);
  void Store(int value, const Element& first, int count, LaneType type);

 private:
  // The lanes of a vector up to `filled` hold its `count` elements, and then copies of the last.
  struct Contents {
    int count = 0;
    int filled = 0;
    int64_t lane_bytes = 0;
  };
  using Wanted = SmallVector<Element, 16>;

  void Note(int value, Contents contents);
  int Broadcast(const Element& element, LaneType type, int bytes);
  void LoadFromMemory(Wanted& wanted, LaneType type, int bytes);
  int MoveIntoPlace(int value, const Wanted& wanted, const LaneWriter& writer);

  LaneBuilder& builder_;
  std::vector<Contents> contents_;
};

}  // namespace oarlock::cpu
