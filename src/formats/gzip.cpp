#include "formats/gzip.hpp"

#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>
#include <array>
#include <memory>
#include <new>

#include "base/fail.hpp"
#include "base/limits.hpp"
#include "base/machine.hpp"
#include "base/memory.hpp"

namespace plait::formats {
namespace {

constexpr int kGzipWindow = MAX_WBITS + 16;
using Stream = std::unique_ptr<z_stream, int (*)(z_stream*)>;

/// Moves some of `input` through one call of inflate or deflate, onto the end of `output`.
template <class Code>
int pump(z_stream& stream, std::string_view& input, std::string& output, const Code& code) {
  std::array<Bytef, 1 << 16> chunk;
  const std::size_t offered = std::min<std::size_t>(input.size(), 1 << 30);  // zlib counts in 32 bits
  stream.next_in = reinterpret_cast<const Bytef*>(input.data());
  stream.avail_in = offered;
  stream.next_out = chunk.data();
  stream.avail_out = chunk.size();
  const int status = code(offered == input.size());
  if (status == Z_MEM_ERROR) throw std::bad_alloc();
  input.remove_prefix(offered - stream.avail_in);
  output.append(reinterpret_cast<const char*>(chunk.data()), chunk.size() - stream.avail_out);
  return status;
}

/// Stops at the end, at a fault, or with more than `most` bytes. Returns zlib's last status.
int inflate_into(std::string& output, std::string_view input, std::size_t most) {
  z_stream stream{};
  if (inflateInit2(&stream, kGzipWindow) != Z_OK) throw std::bad_alloc();
  const Stream guard(&stream, inflateEnd);
  int status = Z_OK;
  while (status == Z_OK && output.size() <= most) {
    status = pump(stream, input, output, [&](bool /*is_last*/) { return inflate(&stream, Z_NO_FLUSH); });
    if (status == Z_STREAM_END && input.find_first_not_of('\0') != std::string_view::npos)
      status = inflateReset(&stream);
  }
  return status;
}

}  // namespace

std::string gunzip(std::string_view bytes) {
  const std::size_t most = std::min<std::size_t>(limits::kInflatedBytes, available_memory() / 2);
  std::string text;
  const int status = inflate_into(text, bytes, most);
  if (text.size() > most)
    fail("the file unpacks to more than the limit of {}; gunzip it first", format_bytes(most));
  if (status == Z_BUF_ERROR) fail("the gzipped data is truncated");
  if (status != Z_STREAM_END) fail("the gzipped data is corrupt");
  return text;
}

std::string gunzip_beginning(std::string_view bytes, std::size_t count) {
  std::string text;
  inflate_into(text, bytes, count);
  return text.substr(0, count);
}

std::string gzip(std::string_view bytes) {
  constexpr int kMemoryLevel = 8;  // zlib's default
  z_stream stream{};
  if (deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, kGzipWindow, kMemoryLevel,
                   Z_DEFAULT_STRATEGY) != Z_OK)
    throw std::bad_alloc();
  const Stream guard(&stream, deflateEnd);
  std::string packed;
  const auto code = [&](bool is_last) { return deflate(&stream, is_last ? Z_FINISH : Z_NO_FLUSH); };
  while (pump(stream, bytes, packed, code) == Z_OK) {
  }
  return packed;
}

}  // namespace plait::formats
