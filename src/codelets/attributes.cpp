#include "codelets/attributes.hpp"

#include <algorithm>
#include <span>
#include <utility>

#include "base/fail.hpp"
#include "codelets/tokens.hpp"

namespace plait::codelets {
namespace {

using Words = std::span<const std::string_view>;

/// Where `__attribute__((name(argument)))` has each of its tokens.
constexpr std::size_t kAttributeName = 3;
constexpr std::size_t kAttributeArgument = 5;
constexpr std::size_t kAttributeSize = 9;

bool starts_attribute(Words words, std::string_view name) {
  return words.size() >= kAttributeSize && words[0] == "__attribute__" && words[kAttributeName] == name &&
         std::ranges::count(words.subspan(kAttributeArgument + 1, 3), ")") == 3;
}

/// `typedef T name;` or `using name = T;`, with the attribute taken out, as an alias of a vector of T.
std::string vector_alias(Words words, std::string_view lanes) {
  const bool is_typedef = words.front() == "typedef";
  const Words type = is_typedef ? words.subspan(1, words.size() - 2) : words.subspan(3);
  return fmt::format("using {} = ::plait::vertex_detail::ExtVector<{}, {}>",
                     is_typedef ? words.back() : words[1], fmt::join(type, " "), lanes);
}

}  // namespace

std::string translate_attributes(const std::string& code) {
  const bool lacks_vectors = code.find("using ExtVector") != std::string::npos;
  const std::vector<std::string_view> words = tokenize(code);
  std::string result;
  std::size_t copied = 0;
  const auto replace = [&](Words old, const std::string& text) {
    const std::size_t begin = old.front().data() - code.data();
    result.append(code, copied, begin - copied).append(text);
    copied = old.back().data() - code.data() + old.back().size();
    // Later lines keep their numbers.
    result.append(std::ranges::count(code.substr(begin, copied - begin), '\n'), '\n');
  };

  for (auto word = words.begin(); word != words.end(); ++word) {
    const Words rest(word, words.end());
    // These name an IPU's two kinds of thread. The host's compiler would take them for unknown processors.
    if (starts_attribute(rest, "target") &&
        (rest[kAttributeArgument] == "\"supervisor\"" || rest[kAttributeArgument] == "\"worker\""))
      replace(rest.first(kAttributeSize), "");
    if (!lacks_vectors || *word != "ext_vector_type") continue;

    const auto attribute = word - std::min<std::ptrdiff_t>(kAttributeName, word - words.begin());
    auto begin = attribute;
    while (begin != words.begin() && *begin != "typedef" && *begin != "using" && *begin != ";") --begin;
    const auto end = std::find(word, words.end(), ";");
    if (!starts_attribute({attribute, end}, *word) || *begin == ";" || std::count(begin, end, "(") != 3 ||
        std::cmp_less(end - begin, kAttributeSize + 3)) {
      fail(
          "this compiler lacks ext_vector_type, but for `typedef T name __attribute__((ext_vector_type(N)));` "
          "and its like; write it so, or name clang++ in PLAIT_CXX");
    }
    std::vector<std::string_view> plain(begin, attribute);
    plain.insert(plain.end(), attribute + kAttributeSize, end);
    replace({begin, end}, vector_alias(plain, attribute[kAttributeArgument]));
  }
  return result.append(code, copied);
}

}  // namespace plait::codelets
