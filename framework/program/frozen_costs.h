// The costs and thresholds that can change rounding. They are frozen: a change here changes the
// bits of a release, and none may ever be measured on the user's machine. Those that only schedule
// are in scheduling_costs.h.
#pragma once

#include <cstdint>

namespace oarlock::frozen {

// How long sums are split. The terms of each piece are added in order, and then the pieces are
// added.

inline constexpr int64_t kProductDepth = 256;  // The most terms in one piece of a product's sum.
// A row is reduced in this many bytes of lanes, whatever the width of the vectors.
inline constexpr int64_t kVirtualLaneBytes = 128;
inline constexpr int64_t kLongestRowPiece = 4096;  // A longer row is split in two, recursively.
// A sum of columns cuts its rows into blocks, and adds the blocks as a tree.
inline constexpr int64_t kShortestColumnBlock = 32;
inline constexpr int64_t kMostShortColumnBlocks = 32;
inline constexpr int64_t kLongestColumnBlock = 256;
inline constexpr int64_t kColumnBlockFanIn = 32;
inline constexpr int64_t kScatterFanIn = 32;
// A convolution adds its taps in order. Beyond this many, an average pool does so in float64.
inline constexpr int64_t kMostFloat32PoolTaps = 256;
// The sum that gives a convolution's weight gradient is split into runs, which threads share, and
// each run into pieces.
inline constexpr int64_t kMostConvolutionRuns = 16;
inline constexpr int64_t kElementsOfConvolutionRuns = 1 << 18;
inline constexpr int64_t kConvolutionPiecePositions = 160;
inline constexpr int64_t kWinogradBlockTiles = 48;
inline constexpr int64_t kShortestWinogradRun = 256;
inline constexpr int64_t kEnoughWinogradTasks = 16;
// Linear systems are cut into leaves, which take their terms one by one, and products do the rest.
// A factorization groups its leaves in blocks if it has more than two, and a substitution always.
inline constexpr int64_t kLinalgLeaf = 24;
inline constexpr int64_t kFactorBlock = 96;
inline constexpr int64_t kSubstitutionBlock = 240;

// When a rewrite that changes rounding applies.

// Below these sizes, the transforms of Winograd's method cost as much as it saves in
// multiplications.
inline constexpr int64_t kFewestWinogradChannels = 24;
inline constexpr int64_t kFewestWinogradTiles = 128;
// The limit in each image, for weights that are transformed ahead of the run.
inline constexpr int64_t kFewestPackedWinogradTiles = 32;
// The small-table rules multiply a whole table and then look up rows of the result. Reading or
// adding a row costs a small share of its product, so this pays off once each row is read this many
// times.
inline constexpr int64_t kLeastReadsOfSmallTableRow = 4;
// An optimizer works on the used rows of a table if that costs less than the whole table. Counted
// in elements of the whole, this is the cost of doing so at all, of each id, and of each element.
inline constexpr int64_t kUsedRowsCallCost = 1 << 16;
inline constexpr int64_t kUsedRowCost = 64;
inline constexpr int64_t kUsedElementCost = 4;
// Limits for SplitLongSums, chosen so that adding its partial sums costs almost no time or memory.
inline constexpr int64_t kShortestSumRun = 256;
inline constexpr int64_t kMostSumRuns = 4;
inline constexpr int64_t kElementsOfTwoSumRuns = 1 << 18;
inline constexpr int64_t kElementsOfMoreSumRuns = 1 << 16;
// A value of at most this many elements costs less than the overhead of one more kernel in a step.
inline constexpr int64_t kTinyValue = 32;
// SinkSums splits nested sums only to this depth, since each term that stays in the loop needs a
// state of its own.
inline constexpr int kDeepestSunkSum = 16;

// Rough times on one thread, in nanoseconds. They are frozen because a memory budget picks the
// fastest candidate plan that fits, and the candidates' loop segments change rounding. The times of
// tile programs are from Zen 3 with AVX2.

inline constexpr double kTileStepNanoseconds = 4;
inline constexpr double kTileAxisNanoseconds =
    8;  // The cost of locating a tile where the rows are not evenly spaced.
inline constexpr double kTileRowNanoseconds = 2.5;
inline constexpr double kTileElementNanoseconds = 0.06;
inline constexpr double kStreamedByteNanoseconds = 0.02;
inline constexpr double kElementaryFunctionFactor = 6;
inline constexpr double kStridedCopyFactor = 10;
inline constexpr double kSpillFactor = 1.5;
inline constexpr double kReferenceElementNanoseconds = 0.5;
inline constexpr double kProductFlopsPerNanosecond = 80;
inline constexpr double kProductCallNanoseconds = 20;
// Reading a byte of a matrix that is too large to stay in L2, on Ice Lake.
inline constexpr double kLargeMatrixByteNanoseconds = 0.06;
inline constexpr double kMatrixPackNanoseconds = 0.2;
inline constexpr double kConvolutionFlopsPerNanosecond = 70;
inline constexpr double kChannelwiseFlopsPerNanosecond = 20;
inline constexpr double kFilterPackNanoseconds = 0.5;
// Counted in the flops of a direct convolution.
inline constexpr double kWinogradFlopsPerNanosecond = 100;
inline constexpr double kDepthwiseFlopsPerNanosecond = 30;
inline constexpr double kPoolingTapNanoseconds = 0.15;
inline constexpr double kAttentionFlopsPerNanosecond = 50;
inline constexpr double kLinalgFlopsPerNanosecond = 50;
inline constexpr double kLinalgElementNanoseconds = 0.7;
inline constexpr double kRandomByteNanoseconds = 0.25;
inline constexpr double kRowCopyNanoseconds = 5;
inline constexpr double kCopiedByteNanoseconds = 0.04;
inline constexpr double kExchangedBytesPerNanosecond = 4;
inline constexpr double kHostCallNanoseconds =
    250'000;  // Long enough that a check for Ctrl-C follows each call.
inline constexpr double kLoopStepNanoseconds = 10;
inline constexpr double kSubroutineCallNanoseconds = 50;
inline constexpr double kLikelyIterations = 16;  // The assumed number of iterations of a `while`.
// Used by recomputation's minimum cut, which must price an op before the op has a kernel.
inline constexpr double kFusedElementNanoseconds = 0.1;
inline constexpr double kUnfusedFactor = 10;
// From an H100's data sheet.
inline constexpr double kGpuLaunchNanoseconds = 2000;
inline constexpr double kGpuFlopsPerNanosecond = 30'000;
inline constexpr double kGpuBytesPerNanosecond = 2000;

}  // namespace oarlock::frozen
