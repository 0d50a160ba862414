// A masked key or value is only ever multiplied by weights of 0, so the products can include it
// unless it is NaN or infinite. In that case their results are not finite, and the work is redone
// in "careful" mode: non-finite numbers are replaced by zeros for the products, and their terms are
// then added only where the query does attend to the key.
#include "operators/cpu/attention_kernel.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <limits>

#include "framework/place.h"
#include "framework/program/frozen_costs.h"
#include "framework/program/scheduling_costs.h"
#include "operators/cpu/operands.h"
#include "operators/cpu/random_library.h"
#include "operators/cpu/simd/vector_library.h"
#include "operators/cpu/widest_vectors.h"
#include "operators/nn/attention.h"

namespace oarlock::cpu {
namespace {

// The number of queries in a tile. It is fixed because it determines the order of sums over
// queries.
constexpr int64_t kQueries = kSoftmaxRows;
// Up to this many queries read the values too few times for packing them to pay.
constexpr int64_t kQueriesWithoutPacking = 4;

template <class T>
class AttentionKernel final : public Kernel {
 public:
  AttentionKernel(const PrimitiveCall& call, bool backward)
      : in_(call.inputs, backward, call.inputs.back().dtype == DType::kInt64),
        outputs_(call.outputs),
        isa_(call.isa),
        heads_(in_.query.shape()[2]),
        group_(heads_ / in_.key.shape()[2]),
        queries_(in_.query.shape()[1]),
        keys_(in_.key.shape()[1]),
        width_(in_.key.shape()[3]),
        value_width_(in_.value.shape()[3]),
        causal_(call.attrs.Bool("causal")),
        blind_is_zero_(in_.mask && call.attrs.Bool("blind_is_zero")),
        scale_(static_cast<T>(AttentionScale(call.attrs, width_))),
        dropout_(call.attrs.Float("p")) {
    const int64_t batch = in_.query.shape()[0];
    if (in_.mask) in_.mask->layout = in_.mask->layout.BroadcastTo({batch, heads_, queries_, keys_});
    if (dropout_ == 0) in_.random.reset();
    Space space(nullptr);
    [[maybe_unused]] const Scratch scratch = Divide(space);
    needs_.scratch_bytes = space.used;
    needs_.flops =
        (causal_ ? 1.0 : 2.0) * static_cast<double>(batch * heads_ * queries_) *
        static_cast<double>(keys_) *
        static_cast<double>(backward ? 3 * width_ + 2 * value_width_ : width_ + value_width_);
    needs_.nanoseconds = std::max(
        needs_.flops / frozen::kAttentionFlopsPerNanosecond,
        frozen::kMatrixPackNanoseconds * static_cast<double>(in_.key.size() + in_.value.size()));
    needs_.uses_threads = needs_.nanoseconds >= scheduling::kWorthSplittingNanoseconds;
  }

  // The gradients of keys and values are sums over all queries, so in the backward pass each task
  // takes whole heads.
  void Run(const Buffers& buffers, KernelContext& context) const override {
    const int64_t tiles = CeilDiv(queries_, kQueries);
    const int64_t grain = in_.gradient ? tiles : 1;
    const auto work = [&](int64_t begin, int64_t end, std::byte* bytes) {
      Space space(bytes);
      const Scratch scratch = Divide(space);
      Prefetcher upcoming;
      const auto tile_at = [&](int64_t index, bool careful) -> Tile {
        const int64_t first = index % tiles * kQueries;
        const int64_t rows = std::min(kQueries, queries_ - first);
        return {buffers,
                scratch,
                upcoming,
                index / tiles,
                first,
                rows,
                causal_ ? std::min(keys_, first + rows) : keys_,
                careful};
      };
      // Runs tiles [first, last), which have one head of the keys, and returns whether the results
      // are finite.
      const auto run = [&](int64_t first, int64_t last, bool careful) {
        int64_t keys = in_.gradient ? keys_ : 1;
        for (int64_t index = last - 1; index >= first; --index)
          keys = VisibleKeys(tile_at(index, careful), keys);
        const Packed values = BeginHead(tile_at(first, careful), keys);
        bool finite = true;
        for (int64_t index = first; index < last && (finite || careful); ++index) {
          Tile tile = tile_at(index, careful);
          tile.keys = VisibleKeys(tile, 1);
          QueueNextHead(tile);
          finite = in_.gradient ? RunBackward(tile, *in_.gradient) : RunForward(tile, values);
        }
        return finite;
      };
      for (int64_t first = begin * grain; first < end * grain;) {
        const int64_t last = std::min(end * grain, RoundUp(first + 1, tiles * group_));
        if (!run(first, last, false)) run(first, last, true);
        first = last;
      }
    };
    ParallelRanges(context, needs_.nanoseconds, in_.query.shape()[0] * heads_ * tiles / grain,
                   work);
  }

 private:
  struct Matrix {
    T* data;
    int64_t row_stride;
    int64_t column_stride = 1;

    Matrix Transposed() const { return {data, column_stride, row_stride}; }
    T& operator()(int64_t i, int64_t j) const { return data[i * row_stride + j * column_stride]; }
    Matrix From(int64_t row) const { return {data + row * row_stride, row_stride, column_stride}; }
  };
  // A right operand, as ProductFunctions::pack lays it out.
  struct Packed {
    T* data;
    int64_t panel_stride;
    int64_t depth_stride;
  };
  struct Space {
    explicit Space(std::byte* start) : start(start) {}
    T* Take(int64_t count) {
      const int64_t offset = std::exchange(used, used + RoundUp(count * sizeof(T), kAlignment));
      return start != nullptr ? reinterpret_cast<T*>(start + offset) : nullptr;
    }

    std::byte* start;
    int64_t used = 0;
  };
  struct Scratch {
    Packed keys_across;  // [width, keys]
    Packed values;       // [keys, width] forward, and its transpose backward.
    Packed keys;
    Packed tile;  // The tile's queries, or the gradient of its output.
    Matrix weights;
    Matrix scores;  // Holds the tile's mask at first, and later the gradient of the scores.
    Matrix spare;
    float* units;
  };
  struct Tile {
    const Buffers& buffers;
    const Scratch& scratch;
    Prefetcher& upcoming;
    int64_t head;  // The index over all heads of the whole batch.
    int64_t first;
    int64_t rows;
    int64_t keys;  // The number of leading keys that some query of the tile can attend to.
    bool careful;
  };

  Scratch Divide(Space& space) const {
    const auto packed = [&](int64_t depth, int64_t columns) {
      return Packed{space.Take(MaxPackedSize(depth, columns, sizeof(T))),
                    product_.PanelStride(depth), product_.lanes};
    };
    // An extra cache line per row keeps the rows from mapping to the same L1 sets.
    const int64_t pitch = RoundUp(keys_, 2 * kAlignment / sizeof(T)) + kAlignment / sizeof(T);
    const auto table = [&] { return Matrix{space.Take(kQueries * pitch), pitch}; };
    const bool backward = in_.gradient.has_value();
    return {packed(width_, keys_),
            backward ? packed(value_width_, keys_) : packed(keys_, value_width_),
            packed(backward ? keys_ : 0, width_),
            packed(kQueries, std::max(width_, value_width_)),
            table(),
            table(),
            table(),
            reinterpret_cast<float*>(space.Take(keys_))};
  }

  // The [length, width] matrix of `x` for the tile's head.
  Matrix HeadOf(const Tile& tile, const Operand& x) const {
    const Ints& strides = x.layout.strides;
    const int64_t head = tile.head % heads_ / (x.shape()[2] == heads_ ? 1 : group_);
    return {tile.buffers.template Get<T>(x) + tile.head / heads_ * strides[0] + head * strides[2],
            strides[1], strides[3]};
  }

  // The [queries, keys] matrix of the mask for the tile.
  Matrix MaskOf(const Tile& tile, const Operand& mask) const {
    const Ints& strides = mask.layout.strides;
    return {tile.buffers.template Get<T>(mask) + tile.head / heads_ * strides[0] +
                tile.head % heads_ * strides[1] + tile.first * strides[2],
            strides[2], strides[3]};
  }

  // How many leading keys the tile needs, but at least `least`. The mask may hide the others from
  // all of its queries, as it does padding and the unused end of a cache. Their weights would be 0,
  // so leaving them out changes no bit. A query that sees no key at all weighs them all.
  int64_t VisibleKeys(const Tile& tile, int64_t least) const {
    if (!in_.mask || least >= tile.keys) return std::max(least, tile.keys);
    const Matrix mask = MaskOf(tile, *in_.mask);
    for (int64_t i = tile.rows - 1; i >= 0; --i) {
      int64_t seen = causal_ ? std::min(keys_, tile.first + i + 1) : keys_;
      while (seen > 0 && mask(i, seen - 1) <= std::numeric_limits<T>::lowest()) --seen;
      if (seen == 0 || mask(i, seen - 1) <= static_cast<T>(kAbsorbingMask)) seen = tile.keys;
      least = std::max(least, seen);
      if (least >= tile.keys || (mask.row_stride == 0 && !causal_)) break;
    }
    return least;
  }

  // Like HeadOf, for one of the outputs, which are dense.
  Matrix OutputOf(const Tile& tile, int output, int64_t length, int64_t width) const {
    const int64_t head = tile.head / heads_ * length * heads_ + tile.head % heads_;
    return {tile.buffers.template Get<T>(outputs_[output]) + head * width, heads_ * width};
  }
  Matrix KeyGradient(const Tile& tile) const { return OutputOf(tile, 1, keys_, width_); }
  Matrix ValueGradient(const Tile& tile) const { return OutputOf(tile, 2, keys_, value_width_); }

  static std::byte* Bytes(T* data) { return reinterpret_cast<std::byte*>(data); }

  void Pack(const Packed& to, const Matrix& from, int64_t depth, int64_t columns) const {
    product_.pack({Bytes(from.data), from.row_stride, from.column_stride, depth, columns,
                   Bytes(to.data), to.panel_stride});
  }

  void Multiply(const Tile& tile, const Matrix& c, const Matrix& a, const Packed& b, int64_t rows,
                int64_t columns, int64_t depth, bool accumulate = false) const {
    for (int64_t k = 0; k < depth; k += frozen::kProductDepth) {
      product_.multiply({Bytes(a.data + k * a.column_stride), a.row_stride, a.column_stride,
                         Bytes(b.data + k * b.depth_stride), b.panel_stride, b.depth_stride,
                         Bytes(c.data), c.row_stride, rows, columns,
                         std::min(frozen::kProductDepth, depth - k), accumulate || k > 0, false,
                         &tile.upcoming});
    }
  }

  // Calls `visit(first, rows, keys)` for strips of the tile's queries, each with the number of keys
  // that it can see. A causal mask hides more from the first half than from the second.
  template <class Visit>
  void ForEachStrip(const Tile& tile, const Visit& visit) const {
    constexpr int64_t kHalf = kQueries / 2;
    if (!causal_ || tile.careful || tile.rows <= kHalf || tile.keys <= tile.first + kHalf)
      return visit(0, tile.rows, tile.keys);
    visit(0, kHalf, tile.first + kHalf);
    visit(kHalf, tile.rows - kHalf, tile.keys);
  }

  // c = a b, where `c` has a column for each key. Those of hidden keys may be left out.
  void MultiplyAcrossKeys(const Tile& tile, const Matrix& c, const Matrix& a, const Packed& b,
                          int64_t depth) const {
    ForEachStrip(tile, [&](int64_t first, int64_t rows, int64_t keys) {
      Multiply(tile, c.From(first), a.From(first), b, rows, RoundUp(keys, product_.lanes), depth);
    });
  }

  // c = a b, where `a` has a column for each key, and zeros for the hidden ones.
  void SumOverKeys(const Tile& tile, const Matrix& c, const Matrix& a, const Packed& b,
                   int64_t columns) const {
    ForEachStrip(tile, [&](int64_t first, int64_t rows, int64_t keys) {
      Multiply(tile, c.From(first), a.From(first), b, rows, columns, keys);
    });
  }

  // The rows of a head are short and far apart, which the hardware does not prefetch. So each tile
  // prefetches its share of the next head.
  void QueueNextHead(Tile tile) const {
    tile.upcoming.Clear();
    if (++tile.head == in_.query.shape()[0] * heads_ || queries_ < kQueries) return;
    const auto queue = [&](const Matrix& x, int64_t length, int64_t width, bool written) {
      const int64_t first = length * tile.first / queries_;
      const int64_t end = length * (tile.first + tile.rows) / queries_;
      if (x.column_stride != 1) return;
      tile.upcoming.Add(Bytes(x.From(first).data), width * sizeof(T), end - first,
                        x.row_stride * sizeof(T), written);
    };
    queue(HeadOf(tile, in_.key), keys_, width_, false);
    queue(HeadOf(tile, in_.value), keys_, value_width_, false);
    queue(HeadOf(tile, in_.query), queries_, width_, false);
    if (!in_.gradient) return;
    queue(HeadOf(tile, *in_.gradient), queries_, value_width_, false);
    queue(KeyGradient(tile), keys_, width_, true);
    queue(ValueGradient(tile), keys_, value_width_, true);
  }

  static bool IsFinite(T x) { return std::isfinite(x); }
  // One row of a product is enough to check, because a non-finite number in the right operand
  // reaches every row that reads it. Of a tile's queries, the last reads the most keys.
  static bool IsFiniteRow(const Matrix& x, int64_t row, int64_t columns) {
    return std::all_of(&x(row, 0), &x(row, columns), IsFinite);
  }

  // Like Pack, but in careful mode it replaces non-finite numbers by zeros. AddNonFiniteTerms later
  // adds their terms to the product.
  void PackFinite(const Tile& tile, const Packed& to, const Matrix& from, int64_t depth,
                  int64_t columns) const {
    Pack(to, from, depth, columns);
    for (int64_t panel = 0; tile.careful && panel < CeilDiv(columns, product_.lanes); ++panel) {
      T* const start = to.data + panel * to.panel_stride;
      std::replace_if(start, start + depth * product_.lanes, std::not_fn(IsFinite), 0);
    }
  }

  // Adds to c = a b the terms that PackFinite zeroed, but only where the query attends to the key.
  // `a` has a row for each query, or with `by_key` a row for each key.
  void AddNonFiniteTerms(const Tile& tile, const Matrix& c, const Matrix& a, const Matrix& b,
                         int64_t columns, bool by_key) const {
    for (int64_t k = 0; tile.careful && k < (by_key ? tile.rows : tile.keys); ++k) {
      for (int64_t column = 0; column < columns; ++column) {
        if (IsFinite(b(k, column))) continue;
        for (int64_t i = 0; i < (by_key ? tile.keys : tile.rows); ++i) {
          if (by_key ? Attends(tile, k, i) : Attends(tile, i, k))
            c(i, column) += a(i, k) * b(k, column);
        }
      }
    }
  }

  // Whether the query attends to the key. HideUnseen marks the pairs that do not with a weight of
  // -0.
  static bool Attends(const Tile& tile, int64_t query, int64_t key) {
    const T weight = tile.scratch.weights(query, key);
    return weight != 0 || !std::signbit(weight);
  }

  // Sets the weight of each masked pair of query and key to -0. In the backward pass, a query whose
  // output gradient is all zeros, as at a padded position, counts as attending to nothing.
  void HideUnseen(const Tile& tile) const {
    for (int64_t i = 0; i < tile.rows; ++i) {
      bool is_read = !in_.gradient;
      for (int64_t j = 0; j < value_width_ && !is_read; ++j)
        is_read = HeadOf(tile, *in_.gradient)(tile.first + i, j) != 0;
      for (int64_t j = 0; j < tile.keys; ++j) {
        T& weight = tile.scratch.weights(i, j);
        const T mask = in_.mask ? tile.scratch.scores(i, j) : 0;
        const bool masked =
            mask <= static_cast<T>(kAbsorbingMask) &&
            (weight == 0 || (blind_is_zero_ && mask == -std::numeric_limits<T>::infinity()));
        if (!is_read || masked || (causal_ && j > tile.first + i)) weight = -T{0};
      }
    }
  }

  void ClearUnseen(const Tile& tile, const Matrix& x) const {
    for (int64_t i = 0; tile.careful && i < tile.rows; ++i) {
      for (int64_t j = 0; j < tile.keys; ++j) x(i, j) = Attends(tile, i, j) ? x(i, j) : 0;
    }
  }

  // Packs the first `keys` keys and values, and returns the values for the forward pass.
  Packed BeginHead(const Tile& tile, int64_t keys) const {
    const Matrix key = HeadOf(tile, in_.key);
    const Matrix value = HeadOf(tile, in_.value);
    Pack(tile.scratch.keys_across, key.Transposed(), width_, keys);
    if (!in_.gradient) {
      if (queries_ <= kQueriesWithoutPacking && !tile.careful && value.column_stride == 1 &&
          value_width_ % product_.lanes == 0)
        return {value.data, product_.lanes, value.row_stride};
      PackFinite(tile, tile.scratch.values, value, keys, value_width_);
      return tile.scratch.values;
    }
    Pack(tile.scratch.values, value.Transposed(), value_width_, keys_);
    PackFinite(tile, tile.scratch.keys, key, keys_, width_);
    const Matrix key_gradient = KeyGradient(tile);
    const Matrix value_gradient = ValueGradient(tile);
    for (int64_t row = 0; row < keys_; ++row) {
      std::fill_n(key_gradient.From(row).data, width_, 0);
      std::fill_n(value_gradient.From(row).data, value_width_, 0);
    }
    return {};
  }

  void Softmax(const Tile& tile, T* slopes) const {
    const Matrix& w = tile.scratch.weights;
    library_.softmax(DTypeOf<T>(),
                     {Bytes(w.data), Bytes(slopes), w.row_stride, tile.rows, tile.keys,
                      causal_ ? tile.first + 1 : tile.keys, scale_,
                      in_.mask ? Bytes(tile.scratch.scores.data) : nullptr, blind_is_zero_});
  }

  void ComputeWeights(const Tile& tile) const {
    const Scratch& scratch = tile.scratch;
    MultiplyAcrossKeys(tile, scratch.weights, HeadOf(tile, in_.query).From(tile.first),
                       scratch.keys_across, width_);
    if (in_.mask) {
      const Matrix mask = MaskOf(tile, *in_.mask);
      const VectorStep step{.operands = {{{0, scratch.scores.row_stride, 1},
                                          {1, mask.row_stride, mask.column_stride}}}};
      const std::array pointers = {Bytes(scratch.scores.data), Bytes(mask.data)};
      copy_(step, pointers.data(), tile.rows, tile.keys);
    }
    Softmax(tile, nullptr);
    if (tile.careful) HideUnseen(tile);
  }

  // Applies the same random mask that the "dropout" op would apply to the whole matrix of weights.
  void Drop(const Tile& tile, const Matrix& to, const Matrix& from) const {
    if (!in_.random) return;
    const int64_t key = *tile.buffers.template Get<int64_t>(*in_.random);
    const auto threshold = static_cast<float>(dropout_);
    const auto factor = static_cast<T>(1 / (1 - dropout_));
    float* const units = tile.scratch.units;
    for (int64_t i = 0; i < tile.rows; ++i) {
      draw_(DType::kFloat32, key, (tile.head * queries_ + tile.first + i) * keys_, tile.keys,
            reinterpret_cast<std::byte*>(units));
      for (int64_t j = 0; j < tile.keys; ++j)
        to.From(i).data[j] = units[j] >= threshold ? from.From(i).data[j] * factor : 0;
    }
  }

  // RunForward and RunBackward return false if a result that masked positions could contaminate is
  // not finite.

  bool RunForward(const Tile& tile, const Packed& values) const {
    const Scratch& scratch = tile.scratch;
    const Matrix& kept = in_.random ? scratch.spare : scratch.weights;
    const Matrix y = OutputOf(tile, 0, queries_, value_width_).From(tile.first);
    ComputeWeights(tile);
    Drop(tile, kept, scratch.weights);
    SumOverKeys(tile, y, kept, values, value_width_);
    AddNonFiniteTerms(tile, y, kept, HeadOf(tile, in_.value), value_width_, false);
    return IsFiniteRow(y, tile.rows - 1, value_width_);
  }

  bool RunBackward(const Tile& tile, const Operand& gradient) const {
    const Scratch& scratch = tile.scratch;
    const Matrix& kept = in_.random ? scratch.spare : scratch.weights;
    const Matrix& ds = scratch.scores;
    const Matrix dy = HeadOf(tile, gradient).From(tile.first);
    ComputeWeights(tile);
    Drop(tile, kept, scratch.weights);
    PackFinite(tile, scratch.tile, dy, tile.rows, value_width_);
    Multiply(tile, ValueGradient(tile), kept.Transposed(), scratch.tile, tile.keys, value_width_,
             tile.rows, true);
    AddNonFiniteTerms(tile, ValueGradient(tile), kept.Transposed(), dy, value_width_, true);

    MultiplyAcrossKeys(tile, ds, dy, scratch.values, value_width_);
    Drop(tile, ds, ds);
    ClearUnseen(tile, ds);
    Softmax(tile, ds.data);
    ClearUnseen(tile, ds);

    const Matrix query = HeadOf(tile, in_.query).From(tile.first);
    const Matrix dq = OutputOf(tile, 0, queries_, width_).From(tile.first);
    SumOverKeys(tile, dq, ds, scratch.keys, width_);
    AddNonFiniteTerms(tile, dq, ds, HeadOf(tile, in_.key), width_, false);
    PackFinite(tile, scratch.tile, query, tile.rows, width_);
    Multiply(tile, KeyGradient(tile), ds.Transposed(), scratch.tile, tile.keys, width_, tile.rows,
             true);
    AddNonFiniteTerms(tile, KeyGradient(tile), ds.Transposed(), query, width_, true);
    return IsFiniteRow(dq, tile.rows - 1, width_) && IsFiniteRow(KeyGradient(tile), 0, width_);
  }

  AttentionInputs<Operand> in_;
  std::vector<Operand> outputs_;
  Isa isa_;
  int64_t heads_;
  int64_t group_;  // How many of the query's heads share a head of the key and the value.
  int64_t queries_;
  int64_t keys_;
  int64_t width_;
  int64_t value_width_;
  bool causal_;
  bool blind_is_zero_;
  T scale_;
  double dropout_;
  const VectorLibrary& library_ = LibraryFor(isa_);
  DrawFunction draw_ = DrawFunctionFor(isa_);
  ProductFunctions product_ = library_.product(DTypeOf<T>());
  VectorFunction copy_ = library_.find({ElementwiseOp::kCopy, DTypeOf<T>(), DTypeOf<T>()});
};

}  // namespace

std::unique_ptr<Kernel> MakeAttentionKernel(const PrimitiveCall& call, bool backward) {
  return VisitFloat(call.output().dtype, [&]<class T>(T) -> std::unique_ptr<Kernel> {
    return std::make_unique<AttentionKernel<T>>(call, backward);
  });
}

}  // namespace oarlock::cpu
