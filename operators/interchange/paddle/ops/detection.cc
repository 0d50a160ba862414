// The ops of object detectors: prior boxes, box decoding and non-maximum suppression.
#include <algorithm>
#include <cmath>

#include "operators/control_flow/flow.h"
#include "operators/interchange/paddle/arguments.h"
#include "operators/interchange/shapes.h"

namespace oarlock::paddle {
namespace {

Value FloatTable(Value like, const Shape& shape, const std::vector<double>& numbers) {
  return Cast(like.builder().Constant(Tensor::Of(shape, numbers)), like.dtype());
}

Value AsNumber(const Size& size, Value like) { return Cast(size.In(like.builder()), like.dtype()); }

// [rows, columns, 2]: the column and the row of each cell of a feature map.
Value Cells(Value map) {
  const Sizes grid = SizesOf(map, 2, 4);
  return Stack({BroadcastTo(Iota(map, grid[1], map.dtype()), grid),
                BroadcastTo(Unsqueeze(Iota(map, grid[0], map.dtype()), {1}), grid)},
               2);
}

// Half the width and half the height of each box of a cell.
std::vector<double> HalfSizes(const Arguments& op) {
  std::vector<double> ratios = {1};
  for (const double ratio : op.FloatList("aspect_ratios")) {
    if (std::ranges::any_of(ratios, [&](double old) { return std::abs(old - ratio) < 1e-6; }))
      continue;
    ratios.push_back(ratio);
    if (op.Bool("flip", true)) ratios.push_back(1 / ratio);
  }
  const auto least = op.FloatList("min_sizes");
  const auto most = op.FloatList("max_sizes");
  Require(most.empty() || most.size() == least.size(), "it needs a max_size for each min_size");
  std::vector<double> halves;
  for (size_t i = 0; i < least.size(); ++i) {
    const auto first = std::ssize(halves);
    for (const double ratio : ratios)
      halves.insert(halves.end(),
                    {least[i] * std::sqrt(ratio) / 2, least[i] / std::sqrt(ratio) / 2});
    if (most.empty()) continue;
    halves.insert(
        op.Bool("min_max_aspect_ratios_order") ? halves.begin() + first + 2 : halves.end(), 2,
        std::sqrt(least[i] * most[i]) / 2);
  }
  return halves;
}

const Translated kPriorBox("prior_box", "Input Image", "Boxes Variances", [](Arguments& op) {
  const Value map = op.Input("Input");
  const Value image = op.Input("Image");
  Require(map.rank() == 4 && image.rank() == 4, "it takes images of rank 4");
  const auto extent = [&](Value x) {
    return Stack({AsNumber(SizeOf(x, 3), map), AsNumber(SizeOf(x, 2), map)}, 0);
  };
  const std::vector<double> steps = {op.Float("step_w", 0), op.Float("step_h", 0)};
  const Value step =
      steps[0] == 0 || steps[1] == 0 ? extent(image) / extent(map) : FloatTable(map, {2}, steps);
  const Value centres = Unsqueeze((Cells(map) + op.Float("offset", 0.5)) * step, {2});
  const std::vector<double> sizes = HalfSizes(op);
  const Value halves = FloatTable(map, {std::ssize(sizes) / 2, 2}, sizes);
  const Value boxes =
      Concat({(centres - halves) / extent(image), (centres + halves) / extent(image)}, 3);
  op.Set("Variances",
         {BroadcastTo(FloatTable(map, {4}, op.FloatList("variances")), SizesOf(boxes))});
  return op.Bool("clip", true) ? Clip(boxes, 0, 1) : boxes;
});

const Translated kBoxCoder(
    "box_coder", "PriorBox PriorBoxVar TargetBox", "OutputBox", [](Arguments& op) {
      if (op.Text("code_type") != "decode_center_size")
        Fail(ErrorKind::kUnsupported, "only decode_center_size is supported");
      const auto placed = [&](Value rows) {
        return op.Int("axis", 0) == 0 ? rows : Unsqueeze(rows, {1});
      };
      const Value priors = placed(op.Input("PriorBox"));
      Value offsets = op.Input("TargetBox");
      if (op.Has("PriorBoxVar")) {
        offsets = offsets * placed(op.Input("PriorBoxVar"));
      } else if (op.Has("variance")) {
        offsets = offsets * FloatTable(offsets, {4}, op.FloatList("variance"));
      }
      const int extra = op.Bool("box_normalized", true) ? 0 : 1;
      const Value size = Slice(priors, -1, 2, 4) - Slice(priors, -1, 0, 2) + extra;
      const Value centre = Slice(offsets, -1, 0, 2) * size + (Slice(priors, -1, 0, 2) + size / 2);
      const Value half = Exp(Slice(offsets, -1, 2, 4)) * size / 2;
      return Concat({centre - half, centre + half - extra}, -1);
    });

// Each anchor has the channels x, y, width, height, confidence, and one for each class.
const Translated kYoloBox("yolo_box", "X ImgSize", "Boxes Scores", [](Arguments& op) {
  const Value x = op.Input();
  Require(x.rank() == 4, "it takes images of rank 4");
  const Sizes size = SizesOf(x);
  const auto anchors = op.FloatList("anchors");
  const int64_t count = std::ssize(anchors) / 2;
  const auto by_cell = [&](Value channels) {
    return Transpose(Reshape(channels, {size[0], count, -1, size[2], size[3]}), {0, 1, 3, 4, 2});
  };
  const bool aware = op.Bool("iou_aware");
  const Value parts = by_cell(aware ? Slice(x, 1, count, kEnd) : x);
  Value confidence = Sigmoid(Slice(parts, 4, 4, 5));
  if (aware) {
    const double iou_weight = op.Float("iou_aware_factor", 0.5);
    confidence =
        Pow(confidence, 1 - iou_weight) * Pow(Sigmoid(by_cell(Slice(x, 1, 0, count))), iou_weight);
  }
  const Value image =
      Reshape(Cast(Call("flip", {op.Input("ImgSize")}, {{"axes", Ints{1}}}), x.dtype()),
              {size[0], 1, 1, 1, 2});
  const Value grid = Stack({AsNumber(size[3], x), AsNumber(size[2], x)}, 0);
  const double scale_xy = op.Float("scale_x_y", 1);
  const Value centre =
      (Cells(x) + Sigmoid(Slice(parts, 4, 0, 2)) * scale_xy - (scale_xy - 1) / 2) * image / grid;
  const Value half = Exp(Slice(parts, 4, 2, 4)) * FloatTable(x, {count, 1, 1, 2}, anchors) * image /
                     (grid * (2 * op.Float("downsample_ratio", 32)));
  const bool clip = op.Bool("clip_bbox", true);
  const Value boxes = Concat({clip ? Maximum(centre - half, 0) : centre - half,
                              clip ? Minimum(centre + half, image - 1) : centre + half},
                             4);
  const auto if_confident = [&](Value y) {
    return MergeAxes(Where(confidence < op.Float("conf_thresh", 0.01), 0, y), 1, 4);
  };
  op.Set("Scores", {if_confident(confidence * Sigmoid(Slice(parts, 4, 5, kEnd)))});
  return if_confident(boxes);
});

// A row of class, score and corners for each box that is kept, image after image. The rows are
// gathered in a branch, so that the network runs once although their number depends on data.
const Translated kNms(
    "multiclass_nms multiclass_nms2 multiclass_nms3", "BBoxes Scores RoisNum",
    "Out Index NmsRoisNum", [](Arguments& op) {
      const Value boxes = op.Input("BBoxes");
      const Value scores = op.Input("Scores");
      if (scores.rank() != 3) Fail(ErrorKind::kUnsupported, "boxes in LoD form are not supported");
      const Value numbers = Call("suppress", {boxes, scores},
                                 {{"least_score", op.Float("score_threshold")},
                                  {"candidates", op.Int("nms_top_k")},
                                  {"overlap", op.Float("nms_threshold", 0.3)},
                                  {"decay", op.Float("nms_eta", 1)},
                                  {"most", op.Int("keep_top_k")},
                                  {"background", op.Int("background_label", 0)},
                                  {"in_pixels", !op.Bool("normalized", true)}});
      const Value counts = Cast(Sum(Cast(numbers >= 0, DType::kInt64), {1}), DType::kInt32);
      const auto rows = [&] {
        const Value positions = Call("nonzero", {numbers >= 0});
        const Value image = Call("select", {positions}, {{"axis", 1}, {"index", 0}});
        const Value number = Call(
            "index", {numbers, image, Call("select", {positions}, {{"axis", 1}, {"index", 1}})});
        const Value count = SizeOf(scores, 2).In(op.program());
        const Value label = FloorDivide(number, count);
        const Value box = number - label * count;
        const Value head =
            Stack({Cast(label, scores.dtype()), Call("index", {scores, image, label, box})}, 1);
        return Values{Concat({head, Call("index", {boxes, image, box})}, 1),
                      Unsqueeze(Cast(image * count + box, DType::kInt32), {1})};
      };
      // The first version marks an empty result with a single -1.
      const auto none = [&] {
        return Values{
            op.type() == "multiclass_nms" ? Full(scores, {1, 1}, -1) : Full(scores, {0, 6}, 0),
            Full(counts, {0, 1}, 0)};
      };
      const Values kept = Cond(Sum(counts) > 0, rows, none);
      op.Set("Index", {kept[1]});
      op.Set("NmsRoisNum", {counts});
      return kept[0];
    });

}  // namespace
}  // namespace oarlock::paddle
