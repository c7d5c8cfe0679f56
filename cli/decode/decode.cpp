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

/// Adds a frame's bits to `text`, as zeros and ones.
void append_word(const Array& bits, std::int64_t frame, std::string& text) {
  const std::span word = bits.values<std::uint8_t>().subspan(frame * bits.shape()[1], bits.shape()[1]);
  text.resize(text.size() + word.size());
  std::ranges::transform(word, text.end() - std::ssize(word),
                         [](std::uint8_t bit) { return static_cast<char>('0' + bit); });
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
  if (!command.output && command.json) {
    std::vector<Json> words;
    for (std::int64_t frame = 0; frame < frames; ++frame) {
      std::string word;
      append_word(decoded.bits, frame, word);
      words.emplace_back(word);
    }
    result.json.set("bits", std::move(words));
  } else if (!command.output) {
    result.text.reserve(result.text.size() + decoded.bits.size() + frames);
    for (std::int64_t frame = 0; frame < frames; ++frame) {
      append_word(decoded.bits, frame, result.text);
      result.text += decoded.satisfied.values<bool>()[frame] ? "\n" : " unsatisfied\n";
    }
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
