// Every limit on what users may bring. docs/limits.md lists them.
#pragma once

#include <cstdint>

namespace plait::limits {

/// Lowering adds axes (a pixel shuffle doubles them), so this is well above any model's rank.
inline constexpr int kRank = 16;

/// Elements in one tensor. Byte offsets stay far from overflow.
inline constexpr std::int64_t kElements = std::int64_t{1} << 48;

/// A window's extent, stride, dilation or padding, so that products of two cannot overflow.
inline constexpr std::int64_t kWindow = std::int64_t{1} << 24;

/// Entries in a table that an importer makes on the host: a Range, or the positions of a Resize or Pad.
inline constexpr std::int64_t kTable = std::int64_t{1} << 24;

/// Terms in a sum that an importer writes out: an LRN's size, or the width of an antialiasing filter.
inline constexpr int kTerms = 1024;

/// Pixels in one picture.
inline constexpr std::int64_t kPixels = std::int64_t{1} << 28;

/// Bytes of text that a gzipped file may hold, if they also fit in half of the memory.
inline constexpr std::int64_t kInflatedBytes = std::int64_t{1} << 36;

/// Rows or columns of a sparse matrix, so that a column takes 32 bits. Entries are counted in 64.
inline constexpr std::int64_t kMatrixExtent = (std::int64_t{1} << 31) - 1;

/// Basis vectors between restarts of GMRES.
inline constexpr int kRestart = 1000;

/// Graphs within graphs in a model file.
inline constexpr int kNesting = 32;

/// Loops and branches within each other in a Program.
inline constexpr int kControlDepth = 256;

inline constexpr int kTiles = 1 << 20;

inline constexpr int kThreads = 1024;

}  // namespace plait::limits
