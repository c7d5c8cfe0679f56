// Every limit on what users may bring. docs/limits.md lists them.
#pragma once

#include <cstdint>

namespace plait::limits {

// Tensors and programs

/// Lowering adds axes (a pixel shuffle doubles them), so this is well above any model's rank.
inline constexpr int kRank = 16;

/// Elements in one tensor. Byte offsets stay far from overflow.
inline constexpr std::int64_t kElements = std::int64_t{1} << 48;

/// A window's extent, stride, dilation or padding, so that products of two cannot overflow.
inline constexpr std::int64_t kWindow = std::int64_t{1} << 24;

/// Loops and branches within each other in a Program.
inline constexpr int kControlDepth = 256;

inline constexpr int kTiles = 1 << 20;

inline constexpr int kThreads = 1024;

// Networks

/// Graphs within graphs in a model file.
inline constexpr int kNesting = 32;

/// Bytes of a node's name that profiles and messages keep. Each of its operations has a copy.
inline constexpr int kLabel = 512;

/// Nodes in a model once its functions are inlined. Functions that each call the next twice would fill the
/// memory.
inline constexpr int kInlinedNodes = 1 << 20;

/// Terms in a sum that an importer writes out: an LRN's size, or the width of an antialiasing filter.
inline constexpr int kTerms = 1024;

/// Operations and elements that an importer evaluates itself to find a shape. Larger work is compiled.
inline constexpr double kKnownWork = 1 << 24;

/// Tensors that a sequence is cut into, and bodies in all once nested SequenceMaps are unrolled.
inline constexpr std::int64_t kSequence = 1 << 16;

/// Samples along one side of a RoiAlign's bin.
inline constexpr std::int64_t kBinSamples = 4096;

// Sparse matrices

/// Rows or columns of a sparse matrix, so that a column takes 32 bits. Entries are counted in 64.
inline constexpr std::int64_t kMatrixExtent = (std::int64_t{1} << 31) - 1;

/// Entries in a matrix that is factorised, so that they and their mirror images can be counted in 32 bits.
inline constexpr std::int64_t kDirectEntries = (1 << 30) - 1;

/// Basis vectors between restarts of GMRES.
inline constexpr int kRestart = 1000;
/// The vectors of a near-null space. The entries of a coarse level go with its square.
inline constexpr std::int64_t kModes = 32;

// Factor graphs. Positions among their states, edges, entries and messages take 32 bits, with room for
// padding.

inline constexpr std::int64_t kStatesOfVariable = 1 << 20;
inline constexpr std::int64_t kStates = 1 << 29;
inline constexpr std::int64_t kEdges = 1 << 30;
inline constexpr std::int64_t kEntriesOfFactor = 1 << 30;
inline constexpr std::int64_t kEntries = (std::int64_t{1} << 32) - 1;
inline constexpr std::int64_t kMessageNumbers = (std::int64_t{1} << 31) - 1;

/// Entries of a table in exact inference.
inline constexpr std::int64_t kEntriesOfTerm = (std::int64_t{1} << 31) - 1;

/// Assignments that brute force visits: some minutes of work.
inline constexpr double kVisits = std::int64_t{1} << 34;

// Files

/// Pixels in one picture.
inline constexpr std::int64_t kPixels = std::int64_t{1} << 28;

/// Passes over a progressive JPEG. Encoders make about ten, and each costs a few bytes but visits every
/// pixel.
inline constexpr int kJpegScans = 256;

/// Bytes of text that a gzipped file may hold, if they also fit in half of the memory.
inline constexpr std::int64_t kInflatedBytes = std::int64_t{1} << 36;

/// No prefix of a gzipped file may inflate to more than `kFreelyInflated` plus `kInflation` times its own
/// bytes. Only text that repeats one short line packs so well. Any more would take a second to refuse.
inline constexpr std::int64_t kFreelyInflated = 1 << 27;
inline constexpr std::int64_t kInflation = 256;

/// A tiny file can declare any number of things that it need not list. Their number may therefore exceed the
/// file's size in bytes by only this much.
inline constexpr std::int64_t kUnlistedVariables = 1 << 22;
inline constexpr std::int64_t kUnlistedStates = 1 << 23;
inline constexpr std::int64_t kUnlistedNumbers = 1 << 26;  ///< An array may list few of its numbers.

/// Sparse tables leave most entries out, so a factor graph may have kUnlistedEntries, and kEntriesInByte more
/// for each byte of its file.
inline constexpr std::int64_t kUnlistedEntries = 1 << 23;
inline constexpr std::int64_t kEntriesInByte = 16;

/// A prototxt's fields take a hundred bytes each, so a gzipped one may have only kUnlistedFields, and
/// kFieldsInByte more for each of its bytes.
inline constexpr std::int64_t kUnlistedFields = 1 << 17;
inline constexpr std::int64_t kFieldsInByte = 4;

/// Blocks of 8x8 pixels in a JPEG, beyond one for each bit of the file, which is the least that they take in
/// Huffman's code.
inline constexpr std::int64_t kUnlistedBlocks = 1 << 16;

/// Tensors may name the same external data. Those that must be copied may total this many times the size of
/// the files.
inline constexpr int kCopiesOfWeights = 4;

}  // namespace plait::limits
