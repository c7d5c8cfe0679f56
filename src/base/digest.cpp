#include "base/digest.hpp"

#define XXH_INLINE_ALL
#include <fmt/format.h>
#include <xxhash.h>

namespace plait {

std::string digest(const std::vector<std::string_view>& parts) {
  std::vector<XXH128_hash_t> hashes;
  hashes.reserve(parts.size());
  for (const std::string_view part : parts) hashes.push_back(XXH3_128bits(part.data(), part.size()));
  const XXH128_hash_t hash = XXH3_128bits(hashes.data(), hashes.size() * sizeof(XXH128_hash_t));
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

std::string fingerprint(const MappedFile& file) {
  // The file may be far larger than what this process uses of it, so only one piece is resident at a time.
  constexpr std::size_t kPieceBytes = 4 << 20;
  const std::string_view bytes = file.bytes();
  if (bytes.empty()) return "no bytes";
  std::string running;
  for (std::size_t offset = 0; offset < bytes.size(); offset += kPieceBytes) {
    const std::string_view piece = bytes.substr(offset, kPieceBytes);
    running = digest({running, piece});
    release_mapped_pages(file.borrow(DType::uint8, {std::ssize(piece)}, piece));
  }
  return fmt::format("{} bytes with the digest {}", bytes.size(), running);
}

}  // namespace plait
