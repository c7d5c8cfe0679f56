#include <numeric>

#include "base/fail.hpp"
#include "cli/common/output.hpp"
#include "formats/array_file.hpp"
#include "formats/npy.hpp"

namespace plait::cli {
namespace {

Array read_frames(const std::filesystem::path& path) {
  const formats::Numbers numbers = formats::read_numbers(path);
  if (numbers.is_complex)
    fail("{}: these numbers are complex, but LLRs and syndromes are real", path.string());
  return numbers.array;
}

/// A string of zeros and ones for each frame.
std::vector<std::string> words_of(const Array& bits) {
  std::vector<std::string> words(bits.shape()[0], std::string(bits.shape()[1], '0'));
  const std::uint8_t* bit = bits.values<std::uint8_t>().data();
  for (std::string& word : words) {
    for (char& digit : word) digit = *bit++ != 0 ? '1' : '0';
  }
  return words;
}

}  // namespace

void execute(const Decode& command) {
  bp::DecoderSettings settings = command.settings;
  settings.posteriors = command.posteriors.has_value();
  const bp::Decoder decoder(bp::read_parity_checks(command.code), settings, command.options);
  const Array llr = read_frames(command.llr);
  const std::optional<Array> syndrome =
      command.syndrome ? std::optional(read_frames(*command.syndrome)) : std::nullopt;
  const Clock::time_point start = Clock::now();
  const bp::Decoded decoded = decoder.decode(llr, syndrome);
  const double seconds = seconds_since(start);

  const std::int64_t frames = decoded.satisfied.size();
  const auto iterations = decoded.iterations.values<std::int64_t>();
  std::vector<std::int64_t> lost;
  for (std::int64_t frame = 0; frame < frames; ++frame) {
    if (!decoded.satisfied.values<bool>()[frame]) lost.push_back(frame);
  }
  Result result{fmt::format("{} of {} frames meet their checks, after {} iterations in all and {}\n",
                            frames - std::ssize(lost), frames,
                            std::accumulate(iterations.begin(), iterations.end(), std::int64_t{0}),
                            format_seconds(seconds)),
                Json::object({{"frames", frames},
                              {"unsatisfied", lost},
                              {"iterations", std::vector(iterations.begin(), iterations.end())},
                              {"seconds", seconds}})};
  if (!command.output) {
    const std::vector<std::string> words = words_of(decoded.bits);
    for (std::int64_t frame = 0; frame < frames; ++frame)
      result.text += words[frame] + (decoded.satisfied.values<bool>()[frame] ? "\n" : " unsatisfied\n");
    result.json.set("bits", std::vector<Json>(words.begin(), words.end()));
  } else if (may_write_answer(*command.output, lost.empty())) {
    formats::write_npy(*command.output, decoded.bits);
  }
  if (command.posteriors && decoded.posteriors && may_write_answer(*command.posteriors, lost.empty()))
    formats::write_npy(*command.posteriors, *decoded.posteriors);
  result.print(command.json);
  if (lost.empty()) return;
  throw Untrusted{fmt::format("{} of {} frames fail their checks, of which the first is frame {}; {}",
                              lost.size(), frames, lost.front(),
                              settings.osd ? "no bits that keep the known ones give those syndromes"
                                           : "allow more iterations, or try --osd")};
}

}  // namespace plait::cli
