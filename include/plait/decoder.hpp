// Decoding LDPC and other sparse parity-check codes, classical or quantum. docs/decoding.md is the manual.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <vector>

#include "plait/plait.hpp"

namespace plait::bp {

/// A parity-check matrix, with a row for each check and a column for each bit.
struct ParityChecks {
  std::int64_t bits = 0;
  /// The bits of each check, counted from 0, in any order.
  std::vector<std::vector<std::int64_t>> checks{};
};

/// Reads alist or .qc.
PLAIT_API ParityChecks read_parity_checks(const std::filesystem::path& file);

enum class Rule : std::uint8_t {
  min_sum,      ///< Scaled and corrected. The LLRs may have any unit.
  sum_product,  ///< The LLRs must be natural logarithms.
};

struct DecoderSettings {
  Rule rule = Rule::min_sum;
  std::int64_t max_iter = 30;
  /// Whether ordered-statistics decoding takes the frames that still fail their checks.
  bool osd = false;
  /// It tries each pair among this many of the least reliable bits, and every single bit.
  std::int64_t osd_order = 32;
  /// What min-sum multiplies its messages by. The default is 7/8, or less where that suits the code.
  std::optional<double> scale{};
  /// Whether to give each bit's LLR after decoding.
  bool posteriors = false;
};

struct Decoded {
  Array bits;        ///< uint8 [frames, bits].
  Array satisfied;   ///< bool [frames]: whether the bits give the syndrome. If not, the frame is lost.
  Array iterations;  ///< int64 [frames].
  /// float32 [frames, bits], as message passing left them.
  std::optional<Array> posteriors{};
};

/// A layered decoder for one code. Any number of threads may call it.
///
/// `llr` is log P(0) / P(1), as [frames, bits], or as [bits] for all frames. It is 0 for a punctured bit, and
/// infinite for a known one. `syndrome` is zeros and ones, as [frames, checks], or as [checks] for all
/// frames, and is zero if absent. A frame's result depends on no other frame, nor on the threads.
class PLAIT_API Decoder {
 public:
  explicit Decoder(const ParityChecks& code, const DecoderSettings& settings = {},
                   const Options& options = {});

  std::int64_t bit_count() const;
  std::int64_t check_count() const;

  Decoded decode(const Array& llr, const std::optional<Array>& syndrome = {}) const;

  /// Appends decoding to the caller's program, and returns the members of Decoded by their names.
  NamedTensors append(Program& program, const Tensor& llr, const std::optional<Tensor>& syndrome = {}) const;

 private:
  struct Impl;
  std::shared_ptr<Impl> impl_;
};

}  // namespace plait::bp
