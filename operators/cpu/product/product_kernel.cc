#include "operators/cpu/product/product_kernel.h"

#include <algorithm>

#include "framework/place.h"
#include "framework/program/frozen_costs.h"
#include "framework/program/handles.h"
#include "framework/program/scheduling_costs.h"
#include "framework/registry.h"
#include "operators/cpu/fused/tile_kernel.h"
#include "operators/cpu/fused/tile_program.h"
#include "operators/cpu/operands.h"
#include "operators/cpu/widest_vectors.h"

namespace oarlock::cpu {
namespace {

// A packed block of B stays in L2.
constexpr int64_t kPackedBlockBytes = kL2Bytes / 2;
constexpr int64_t kWidestBlock = 1024;
// Enough rows to amortise packing a block of B, and few enough to balance across threads.
constexpr int64_t kTallestBlock = 512;
// Up to this many rows, B is read too few times for packing to pay.
constexpr int64_t kRowsWithoutPacking = 2 * kTileRows;
// A dense B with rows this short is nearly in packed layout already.
constexpr int64_t kNarrowBytes = 128;
// The number of rows of C that an epilogue takes at a time. It takes more if the rows are short and
// B is packed ahead.
constexpr int64_t kEpilogueRows = 2 * kTileRows;
constexpr int64_t kPageBytes = 4096;

// An operand, with the strides that every block needs precomputed.
struct Matrix : Operand {
  explicit Matrix(const Operand& operand)
      : Operand(operand),
        row_stride(layout.strides[layout.rank() - 2]),
        column_stride(layout.strides.back()),
        batches(layout.Collapse(0, layout.rank() - 2)) {}

  int64_t row_stride;
  int64_t column_stride;
  Layout batches;
};

class ProductKernel final : public Kernel {
 public:
  ProductKernel(const PrimitiveCall& call, const ProductOptions& options)
      : a_(call.inputs[0]),
        b_(call.inputs[1]),
        c_(call.output()),
        functions_(LibraryFor(call.isa).product(c_.dtype)),
        item_size_(ItemSize(c_.dtype)),
        packed_(options.packed),
        epilogue_calls_(options.epilogue.begin(), options.epilogue.end()) {
    const int rank = c_.layout.rank();
    batch_ = c_.shape().Count(0, rank - 2);
    m_ = c_.shape()[rank - 2];
    n_ = c_.shape()[rank - 1];
    k_ = a_.shape()[rank - 1];
    depth_ = EvenPieceLength(k_, frozen::kProductDepth);
    grain_ = 4 * functions_.lanes;
    const int64_t tile = WidestTile(item_size_);
    widest_ = std::min(
        {kPackedBlockBytes / (depth_ * item_size_) / tile * tile, kWidestBlock, RoundUp(n_, tile)});
    by_columns_ = a_.row_stride == 1 && k_ > 1 ? n_ * item_size_ >= 2 * kPageBytes : n_ > m_;
    by_rows_ = packed_ && k_ * n_ <= 2 * m_ * (k_ + n_);
    by_columns_ &= !by_rows_;
    const bool narrow = b_.row_stride == n_ && n_ * item_size_ <= kNarrowBytes;
    direct_ = !packed_ && (m_ <= kRowsWithoutPacking || narrow) && b_.column_stride == 1 &&
              n_ % functions_.lanes == 0;
    const bool is_large = k_ * n_ * item_size_ > kPackedBlockBytes;
    streams_ = is_large && batch_ == 1 && m_ <= kStreamedRows && (packed_ || direct_);
    cold_weights_ = is_large && packed_ && !streams_;
    multiply_ = streams_ ? functions_.stream : functions_.multiply;

    needs_.flops = 2.0 * static_cast<double>(c_.size()) * static_cast<double>(k_);
    const double padding =
        static_cast<double>(RoundUp(n_, WidestLanes(item_size_))) / static_cast<double>(n_);
    needs_.nanoseconds = frozen::kProductCallNanoseconds * static_cast<double>(batch_) +
                         needs_.flops * padding * static_cast<double>(item_size_) / 4 /
                             frozen::kProductFlopsPerNanosecond;
    // With few rows, the time is that of reading B.
    if (is_large) {
      needs_.nanoseconds =
          std::max(needs_.nanoseconds, frozen::kLargeMatrixByteNanoseconds *
                                           static_cast<double>(b_.size() * item_size_));
    }
    if (!packed_ && !(direct_ && n_ % WidestLanes(item_size_) == 0))
      needs_.scratch_bytes =
          RoundUp(MaxPackedSize(depth_, widest_, item_size_) * item_size_, kAlignment);
    if (!epilogue_calls_.empty()) {
      widest_ = std::min(widest_, n_);
      cold_epilogue_ = c_.size() * item_size_ >= kPackedBlockBytes;
      if (IsTemporary(c_)) in_scratch_ = c_.buffer;
      // With a packed B, the rows of C in scratch are padded to whole vectors, so that no register
      // tile has a column remainder.
      block_stride_ = packed_ ? RoundUp(widest_, WidestLanes(item_size_)) : widest_;
      if (packed_) {
        const int64_t strips = kEpilogueStripBytes / (kTileRows * block_stride_ * item_size_);
        epilogue_rows_ = std::max(kEpilogueRows, strips * kTileRows);
      }
      epilogue_ = CompileTiles(options.epilogue,
                               TileShape{batch_ * m_, widest_, in_scratch_, block_stride_});
      block_offset_ = needs_.scratch_bytes;
      // If the depth is a single piece, each strip of C is complete after one pass, so scratch
      // holds one strip rather than a whole block.
      const int64_t rows = std::min(m_, depth_ == k_ ? epilogue_rows_ + kTileRows : kTallestBlock);
      tiles_offset_ = block_offset_ +
                      (in_scratch_ ? RoundUp(rows * block_stride_ * item_size_, kAlignment) : 0);
      needs_.scratch_bytes = tiles_offset_ + epilogue_.scratch_bytes;
      needs_.nanoseconds +=
          epilogue_.nanoseconds * static_cast<double>(n_) / static_cast<double>(widest_);
      needs_.flops += epilogue_.flops;
      needs_.code_bytes = epilogue_.code_bytes;
    }
    needs_.uses_threads = needs_.nanoseconds >= scheduling::kWorthSplittingNanoseconds;
    block_ = {.a_row_stride = a_.row_stride,
              .a_depth_stride = a_.column_stride,
              .b_panel_stride =
                  direct_ ? functions_.lanes : functions_.PanelStride(packed_ ? k_ : depth_),
              .b_depth_stride = direct_ ? b_.row_stride : functions_.lanes,
              .c_row_stride = in_scratch_ ? block_stride_ : c_.row_stride,
              .columns = Padded(n_),
              .depth = k_};
    small_ = packed_ && batch_ == 1 && n_ <= widest_ && k_ == depth_ && !needs_.uses_threads &&
             (epilogue_calls_.empty() || m_ <= epilogue_rows_ + kTileRows);
  }

  void Run(const Buffers& buffers, KernelContext& context) const override {
    small_ ? RunAtOnce(buffers, context) : RunInBlocks(buffers, context);
  }

  bool CanOverwrite(int read, int written) const override {
    return read != a_.buffer && read != b_.buffer &&
           cpu::CanOverwrite(epilogue_calls_, read, written);
  }

  bool CanShareRows(int64_t parts, const std::vector<bool>& changing) const override {
    const auto stays = [&](const Operand& x) {
      return IsTemporary(x) || !changing[x.buffer] || x.StaysInParts(parts);
    };
    const bool divides =
        batch_ > 1 ? batch_ % parts == 0 && stays(b_) : m_ % parts == 0 && !changing[b_.buffer];
    return divides && stays(a_) && stays(c_) && StayInParts(epilogue_calls_, parts, changing);
  }

 private:
  struct Cuts {
    int64_t rows;
    int64_t columns;
  };

  // The fast path for small products, as in a small RNN cell, where computing the blocking would
  // take as long as the product itself.
  void RunAtOnce(const Buffers& buffers, const KernelContext& context) const {
    const int64_t row = context.rows.Begin(m_);
    ProductBlock block = block_;
    block.a = Element(buffers, a_, 0, row, 0);
    block.b = buffers[b_.buffer];
    block.c = in_scratch_ ? context.scratch + block_offset_ : Element(buffers, c_, 0, row, 0);
    block.rows = context.rows.End(m_) - row;
    block.upcoming = context.upcoming;
    functions_.multiply(block);
    if (epilogue_calls_.empty()) return;
    epilogue_.RunBlock(buffers, context.scratch + tiles_offset_, in_scratch_, block.c, row,
                       block.rows, 0, n_);
  }

  [[gnu::noinline]] void RunInBlocks(const Buffers& buffers, KernelContext& context) const {
    // `context.rows` selects a part of the batch if there is one, and otherwise a part of the rows.
    const bool batched = batch_ > 1;
    const int64_t first_batch = batched ? context.rows.Begin(batch_) : 0;
    const int64_t batches = batched ? context.rows.End(batch_) - first_batch : 1;
    const int64_t first_row = batched ? 0 : context.rows.Begin(m_);
    const int64_t rows = batched ? m_ : context.rows.End(m_) - first_row;
    if (streams_) return Stream(buffers, context, first_row, rows);
    if (!batched && n_ <= widest_ && rows <= kTallestBlock &&
        (!needs_.uses_threads || context.threads == 1)) {
      return RunBlock(buffers, context, 0, first_row, rows, 0, n_);
    }

    const Cuts cuts = Cut(batches, rows, needs_.uses_threads ? context.threads : 1);
    const int64_t grains = CeilDiv(n_, grain_);
    const int64_t blocks = batches * cuts.rows * cuts.columns;
    const int64_t tasks = context.TasksFor(needs_.nanoseconds, blocks);
    context.ParallelFor(tasks, [&](int64_t task, KernelContext& own) {
      for (int64_t block = blocks * task / tasks; block < blocks * (task + 1) / tasks; ++block) {
        const int64_t j = (by_columns_ ? block / cuts.rows : block) % cuts.columns;
        const int64_t i = (by_columns_ ? block : block / cuts.columns) % cuts.rows;
        const int64_t row = rows * i / cuts.rows;
        const int64_t column = grains * j / cuts.columns * grain_;
        RunBlock(buffers, own, first_batch + block / cuts.columns / cuts.rows, first_row + row,
                 rows * (i + 1) / cuts.rows - row, column,
                 std::min(n_, grains * (j + 1) / cuts.columns * grain_) - column);
      }
    });
  }

  // The threads get even shares of the panels of B, and read a few at a time from end to end.
  void Stream(const Buffers& buffers, KernelContext& context, int64_t row, int64_t rows) const {
    const int64_t lanes = functions_.lanes;
    const int64_t panels = CeilDiv(n_, lanes);
    const int64_t groups =
        std::min(panels, RoundUp(CeilDiv(panels, kStreamedPanels), context.threads));
    const int64_t tasks = context.TasksFor(needs_.nanoseconds, groups);
    context.ParallelFor(tasks, [&](int64_t task, KernelContext& own) {
      for (int64_t group = groups * task / tasks; group < groups * (task + 1) / tasks; ++group) {
        const int64_t column = panels * group / groups * lanes;
        const int64_t end = std::min(n_, panels * (group + 1) / groups * lanes);
        RunBlock(buffers, own, 0, row, rows, column, end - column);
      }
    });
  }

  // Chooses how many blocks to split the rows and the columns into. It starts with as few as the
  // caches allow, and adds more until they divide evenly among the threads. Splitting the columns
  // reads A again, and splitting the rows packs B again, so the longer side is split, with a bias
  // toward rows unless by_columns_ is set.
  Cuts Cut(int64_t batches, int64_t rows, int64_t threads) const {
    const int64_t grains = CeilDiv(n_, grain_);
    Cuts cuts = {CeilDiv(rows, kTallestBlock), CeilDiv(grains, CeilDiv(widest_, grain_))};
    constexpr int64_t kEvenEnough = 8;
    constexpr int64_t kNarrowestShare = 96;
    if (by_columns_ && batches == 1 && n_ >= kNarrowestShare * threads)
      cuts.columns = std::min(RoundUp(cuts.columns, threads), grains);
    if (by_rows_ && rows >= kTileRows * threads) cuts.rows = RoundUp(cuts.rows, threads);
    while (true) {
      const int64_t blocks = batches * cuts.rows * cuts.columns;
      if (blocks % threads == 0 || blocks >= kEvenEnough * threads) return cuts;
      const bool can_cut_columns = cuts.columns < grains;
      const bool can_cut_rows = rows / (cuts.rows + 1) >= kTileRows;
      if (!can_cut_columns && !can_cut_rows) return cuts;
      ++(can_cut_columns &&
                 (!can_cut_rows || n_ / cuts.columns >= rows / cuts.rows * (by_columns_ ? 1 : 4))
             ? cuts.columns
             : cuts.rows);
    }
  }

  [[gnu::always_inline]] std::byte* Element(const Buffers& buffers, const Matrix& x, int64_t batch,
                                            int64_t row, int64_t column) const {
    const int64_t start = x.layout.offset + (batch == 0 ? 0 : x.batches.Locate(batch));
    return buffers[x.buffer] + (start + row * x.row_stride + column * x.column_stride) * item_size_;
  }

  int64_t Padded(int64_t columns) const {
    return in_scratch_ && packed_ ? RoundUp(columns, functions_.lanes) : columns;
  }

  const std::byte* PackedPiece(const Buffers& buffers, int64_t k, int64_t column) const {
    const int64_t before = column == 0 ? 0 : functions_.PackedSize(k_, column);
    return buffers[b_.buffer] + (before + k * functions_.lanes) * item_size_;
  }

  // Resets `upcoming` to prefetch `share` of the panels of packed B at depth `k`. If `k` is past
  // the last piece, it prefetches from the first piece of the next block of columns instead.
  void QueueWeightPrefetch(const Buffers& buffers, int64_t k, int64_t column, int64_t columns,
                           RowShare share, Prefetcher& upcoming) const {
    upcoming.Clear();
    const int64_t next = k < k_ ? column : column + columns;
    if (!cold_weights_ || next == n_) return;
    const int64_t lanes = functions_.lanes;
    const int64_t panels = CeilDiv(std::min(columns, n_ - next), lanes);
    const int64_t first = panels * share.begin / share.parts;
    upcoming.Add(PackedPiece(buffers, k % k_, next + first * lanes), depth_ * lanes * item_size_,
                 panels * share.end / share.parts - first, block_.b_panel_stride * item_size_);
  }

  void RunBlock(const Buffers& buffers, const KernelContext& context, int64_t batch, int64_t row,
                int64_t rows, int64_t column, int64_t columns) const {
    std::byte* const scratch = context.scratch;
    const bool fused = !epilogue_calls_.empty();
    Prefetcher upcoming;
    for (int64_t k = 0; k < k_; k += depth_) {
      const int64_t depth = std::min(depth_, k_ - k);
      ProductBlock block = block_;
      block.a = Element(buffers, a_, batch, row, k);
      block.b = packed_ ? PackedPiece(buffers, k, column) : Element(buffers, b_, batch, k, column);
      block.c = in_scratch_ ? scratch + block_offset_ : Element(buffers, c_, batch, row, column);
      block.rows = rows;
      block.columns = Padded(columns);
      block.depth = depth;
      block.accumulate = k > 0;
      block.upcoming = context.upcoming != nullptr ? context.upcoming : &upcoming;
      if (!packed_ && !direct_) {
        functions_.pack({std::exchange(block.b, scratch), b_.row_stride, b_.column_stride, depth,
                         columns, scratch, block.b_panel_stride});
      }
      if (!fused || k + depth < k_) {
        QueueWeightPrefetch(buffers, k + depth, column, columns, {0, 1, 1}, upcoming);
        multiply_(block);
        continue;
      }
      for (int64_t done = 0; done < rows; done += block.rows) {
        block.rows = rows - done <= epilogue_rows_ + kTileRows ? rows - done : epilogue_rows_;
        block.continues = done + block.rows < rows;
        QueueWeightPrefetch(buffers, k_, column, columns, {done, done + block.rows, rows},
                            upcoming);
        if (cold_epilogue_) {
          epilogue_.QueuePrefetch(buffers, in_scratch_, batch * m_ + row + done, block.rows, column,
                                  columns, upcoming);
        }
        multiply_(block);
        epilogue_.RunBlock(buffers, scratch + tiles_offset_, in_scratch_, block.c,
                           batch * m_ + row + done, block.rows, column, columns);
        block.a += block.rows * a_.row_stride * item_size_;
        if (k > 0 || !in_scratch_) block.c += block.rows * block.c_row_stride * item_size_;
      }
    }
  }

  Matrix a_;
  Matrix b_;
  Matrix c_;
  ProductFunctions functions_;
  int64_t item_size_;
  bool packed_;
  bool small_;  // Whether the whole product is one strip of one block, on one thread.
  // Whether the epilogue's operands, or the packed B, are too large to be in L2 already, and so are
  // worth prefetching.
  bool cold_epilogue_ = false;
  bool cold_weights_;
  bool streams_;  // See kStreamedRows.
  void (*multiply_)(const ProductBlock&);
  bool direct_;  // Whether B is read in place, without packing.
  // Whether each thread gets a range of columns, so that it packs only its own part of B. With a
  // transposed A this requires long rows: such a product is a weight's gradient, whose update
  // writes in place. Hardware prefetchers run on to the end of a page, so threads that wrote parts
  // of the same short rows would steal cache lines from each other, which takes up to twice the
  // time on Zen 3.
  bool by_columns_;
  // Whether each thread gets a range of rows. That suits a small packed B, which every thread can
  // read cheaply. Each thread then keeps the same rows from layer to layer; without that,
  // MobileNet's depthwise layers take twice as long on Zen 4.
  bool by_rows_;

  ProductBlock block_;  // The fields that all blocks share, with the sizes of the whole product.
  int64_t batch_;
  int64_t m_;
  int64_t n_;
  int64_t k_;
  int64_t depth_;   // A sum is made of pieces this long, added in order.
  int64_t grain_;   // Blocks of columns start at multiples of this.
  int64_t widest_;  // The most columns in a block.
  std::vector<PrimitiveCall> epilogue_calls_;
  TileProgram epilogue_;
  std::optional<int> in_scratch_;  // C's buffer, if only the epilogue reads it.
  int64_t epilogue_rows_ = kEpilogueRows;
  int64_t block_stride_ = 0;
  int64_t block_offset_ = 0;
  int64_t tiles_offset_ = 0;
};

class PackKernel final : public Kernel {
 public:
  PackKernel(Operand matrix, int packed, Isa isa)
      : matrix_(std::move(matrix)),
        packed_(packed),
        functions_(LibraryFor(isa).product(matrix_.dtype)) {
    needs_.nanoseconds = frozen::kMatrixPackNanoseconds * static_cast<double>(matrix_.size());
    needs_.uses_threads = needs_.nanoseconds >= scheduling::kWorthSplittingNanoseconds;
  }

  void Run(const Buffers& buffers, KernelContext& context) const override {
    const Layout& layout = matrix_.layout;
    const int64_t item_size = ItemSize(matrix_.dtype);
    const int64_t depth = layout.shape[0];
    const int64_t panels = CeilDiv(layout.shape[1], functions_.lanes);
    const int64_t tasks = context.TasksFor(needs_.nanoseconds, panels);
    context.ParallelFor(tasks, [&](int64_t task, KernelContext&) {
      const int64_t begin = panels * task / tasks * functions_.lanes;
      const int64_t end = std::min(layout.shape[1], panels * (task + 1) / tasks * functions_.lanes);
      functions_.pack(
          {buffers[matrix_.buffer] + (layout.offset + begin * layout.strides[1]) * item_size,
           layout.strides[0], layout.strides[1], depth, end - begin,
           buffers[packed_] + functions_.PackedSize(depth, begin) * item_size,
           functions_.PanelStride(depth)});
    });
  }

 private:
  Operand matrix_;
  int packed_;
  ProductFunctions functions_;
};

}  // namespace

bool IsTunedProduct(const PrimitiveCall& call) {
  const Layout& c = call.output().layout;
  return call.def == ops::kProduct && call.inputs[0].size() > 0 &&
         (c.shape.back() == 1 || c.strides.back() == 1);
}

std::unique_ptr<Kernel> MakeProductKernel(const PrimitiveCall& call) {
  return IsTunedProduct(call) ? MakeFusedProductKernel(call, {}) : nullptr;
}

std::unique_ptr<Kernel> MakeFusedProductKernel(const PrimitiveCall& call,
                                               const ProductOptions& options) {
  return std::make_unique<ProductKernel>(call, options);
}

int64_t PackedSize(const Operand& matrix) {
  return MaxPackedSize(matrix.shape()[0], matrix.shape()[1], ItemSize(matrix.dtype));
}

TensorType PanelsType(const Operand& matrix, Isa isa) {
  const ProductFunctions functions = LibraryFor(isa).product(matrix.dtype);
  const int64_t lanes = functions.lanes;
  return {
      matrix.dtype,
      {CeilDiv(matrix.shape()[1], lanes), functions.PanelStride(matrix.shape()[0]) / lanes, lanes}};
}

std::unique_ptr<Kernel> MakePackKernel(const Operand& matrix, int packed_buffer, Isa isa) {
  return std::make_unique<PackKernel>(matrix, packed_buffer, isa);
}

}  // namespace oarlock::cpu
