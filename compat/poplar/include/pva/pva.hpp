// The part of PopVision's analysis library that tells when the blocks of a run began and ended.
#pragma once

#include "poplar/detail/standard.hpp"

namespace poplar {
class Engine;
}  // namespace poplar

namespace pva {

class Program {
 public:
  /// A copy to or from a stream is one step here, which is reported as its middle phase.
  enum class Type { Block, OnTileExecute, StreamCopyBegin, StreamCopyMid, StreamCopyEnd };

  Program(Type type, std::string name) : type_(type), name_(std::move(name)) {}

  Type type() const { return type_; }
  const std::string& name() const { return name_; }

 private:
  Type type_;
  std::string name_;
};

/// One run of a part of a program. Its cycles are counted as `poplar::cycleStamp` counts them.
class Block {
 public:
  Block(std::shared_ptr<Program> program, std::uint64_t from, std::uint64_t to)
      : program_(std::move(program)), from_(from), to_(to) {}

  std::shared_ptr<Program> program() const { return program_; }
  bool isStreamCopy() const { return program_->type() == Program::Type::StreamCopyMid; }
  bool isCommon() const { return !isStreamCopy(); }
  /// Blocks go straight to the host's memory, so a tile has no buffer to fill or to flush.
  bool isOverflow() const { return false; }
  bool isBlockFlush() const { return false; }
  std::uint64_t cyclesFrom() const { return from_; }
  std::uint64_t cyclesTo() const { return to_; }
  unsigned tile() const { return tile_; }

 private:
  friend class ExecutionReport;
  std::shared_ptr<Program> program_;
  std::uint64_t from_;
  std::uint64_t to_;
  unsigned tile_ = 0;
};

class ExecutionReport {
 public:
  /// In the order in which they ended. All tiles meet after every step, so each has the same blocks.
  std::vector<Block> blocks(unsigned tile) const {
    std::vector<Block> found = blocks_;
    for (Block& block : found) block.tile_ = tile;
    return found;
  }

 private:
  friend class poplar::Engine;
  std::vector<Block> blocks_;
};

class Report {
 public:
  ExecutionReport execution() const { return execution_; }

 private:
  friend class poplar::Engine;
  ExecutionReport execution_;
};

}  // namespace pva
