#include "cache/archive.hpp"

#include <charconv>

#include "base/digest.hpp"

namespace plait {
namespace {

// An archive is this, the digest of the rest, and then "<size>:<bytes>" for each part.
constexpr std::string_view kMagic = "\x89plait codelets\n";
constexpr std::size_t kDigestSize = 32;

}  // namespace

std::string pack_archive(const std::vector<std::string>& parts) {
  std::string body;
  for (const std::string& part : parts) body.append(std::to_string(part.size())).append(":").append(part);
  return std::string(kMagic) + digest({body}) + body;
}

bool is_archive(std::string_view bytes) { return bytes.starts_with(kMagic); }

std::optional<std::vector<std::string>> unpack_archive(std::string_view bytes) {
  if (!is_archive(bytes) || bytes.size() < kMagic.size() + kDigestSize) return std::nullopt;
  std::string_view body = bytes.substr(kMagic.size() + kDigestSize);
  if (bytes.substr(kMagic.size(), kDigestSize) != digest({body})) return std::nullopt;

  std::vector<std::string> parts;
  while (!body.empty()) {
    std::size_t size = 0;
    const auto [colon, error] = std::from_chars(body.data(), body.data() + body.size(), size);
    body.remove_prefix(colon - body.data());
    if (error != std::errc() || !body.starts_with(':') || size >= body.size()) return std::nullopt;
    parts.emplace_back(body.substr(1, size));
    body.remove_prefix(1 + size);
  }
  return parts;
}

}  // namespace plait
