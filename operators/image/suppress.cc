// Non-maximum suppression: among overlapping boxes, a detector keeps the one with the best score.
#include <algorithm>
#include <vector>

#include "framework/registry.h"
#include "operators/checks.h"
#include "operators/reference.h"

namespace oarlock {
namespace {

// (boxes [images, boxes, 4], scores [images, classes, boxes]). For each image, the result lists the
// kept boxes as class * boxes + box, sorted by class and then by descending score, and padded with
// -1.
ValueInfo SuppressedType(Inputs in, const Attrs&) {
  CommonType(in, Accepts::kFloats);
  Require(in.size() == 2 || in[2].rank() == 0, "the limit of overlap must be 0-d");
  const Shape& scores = in[1].shape();
  Require(scores.rank() == 3 && Compatible(in[0].shape(), {scores[0], scores[2], 4}),
          "it takes boxes of [images, boxes, 4] and scores of [images, classes, boxes]");
  return {{DType::kInt64, {scores[0], scores.Count(1, 3)}}};
}

// Intersection over union. A box is given by its minimum and maximum corners, and `extra` is 1 if
// those are inclusive pixel coordinates. Two touching boxes of zero area give NaN, unless
// `needs_area` is set.
template <class T>
T Overlap(const T* a, const T* b, T extra, bool needs_area) {
  if (b[0] > a[2] || b[2] < a[0] || b[1] > a[3] || b[3] < a[1]) return 0;
  const auto area = [&](const T* box) {
    return box[2] < box[0] || box[3] < box[1]
               ? 0
               : (box[2] - box[0] + extra) * (box[3] - box[1] + extra);
  };
  if (needs_area && (area(a) == 0 || area(b) == 0)) return 0;
  const T shared = (std::min(a[2], b[2]) - std::max(a[0], b[0]) + extra) *
                   (std::min(a[3], b[3]) - std::max(a[1], b[1]) + extra);
  return shared / (area(a) + area(b) - shared);
}

// Sorts by descending score, and keeps the first `most`, or all if `most` is negative.
template <class T>
void KeepBest(Ints& numbers, const T* scores, int64_t most) {
  std::ranges::stable_sort(numbers, std::greater(), [&](int64_t number) { return scores[number]; });
  if (most >= 0 && most < std::ssize(numbers)) numbers.resize(most);
}

template <class T>
Ints SuppressInImage(const T* boxes, const T* scores, int64_t classes, int64_t count, T overlap,
                     const Attrs& attrs) {
  const bool needs_area = attrs.Bool("needs_area");
  const T extra = attrs.Bool("in_pixels") ? 1 : 0;
  const auto least_score = static_cast<T>(attrs.Float("least_score"));
  const auto decay = static_cast<T>(attrs.Float("decay"));
  Ints kept;
  for (int64_t label = 0; label < classes; ++label) {
    if (label == attrs.Int("background")) continue;
    Ints candidates;
    for (int64_t number = label * count; number < (label + 1) * count; ++number) {
      if (scores[number] > least_score) candidates.push_back(number);
    }
    KeepBest(candidates, scores, attrs.Int("candidates"));
    const auto first = std::ssize(kept);
    T limit = overlap;
    for (const int64_t number : candidates) {
      const auto apart = [&](int64_t other) {
        return Overlap(boxes + number % count * 4, boxes + other % count * 4, extra, needs_area) <=
               limit;
      };
      if (!std::all_of(kept.begin() + first, kept.end(), apart)) continue;
      kept.push_back(number);
      if (decay < 1 && limit > T{0.5}) limit *= decay;
    }
  }
  KeepBest(kept, scores, attrs.Int("most"));
  std::ranges::stable_sort(kept, {}, [&](int64_t number) { return number / count; });
  return kept;
}

void SuppressReference(Arrays in, const DenseArray& out, const Attrs& attrs) {
  const Shape& shape = *in[1].shape;
  AsVector<int64_t>(out).setConstant(-1);
  VisitFloat(in[0].dtype, [&]<class T>(T) {
    const T overlap = in.size() == 3 ? *in[2].data<T>() : static_cast<T>(attrs.Float("overlap"));
    for (int64_t image = 0; image < shape[0]; ++image) {
      const int64_t start = image * shape[1] * shape[2];
      std::ranges::copy(
          SuppressInImage(in[0].data<T>() + image * shape[2] * 4, in[1].data<T>() + start, shape[1],
                          shape[2], overlap, attrs),
          out.data<int64_t>() + start);
    }
  });
}

// Each class takes its best `candidates` boxes with scores above `least_score`, and drops those
// whose intersection over union with a better kept box exceeds `overlap`. While that limit is above
// 0.5, it is multiplied by `decay` for each box kept. The best `most` boxes of all classes except
// `background` are returned. An optional third input replaces `overlap`.
const Registered kSuppress = Primitive("suppress", SuppressedType)
                                 .Arity(2, 3)
                                 .Attr("least_score", 0.0)
                                 .Attr("candidates", -1)
                                 .Attr("overlap", 0.3)
                                 .Attr("decay", 1.0)
                                 .Attr("most", -1)
                                 .Attr("background", -1)
                                 .Attr("in_pixels", false)
                                 .Attr("needs_area", false)
                                 .Traits(kCostly)
                                 .Reference(SuppressReference);

}  // namespace
}  // namespace oarlock
