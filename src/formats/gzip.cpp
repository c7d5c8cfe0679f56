#include "formats/gzip.hpp"

#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>
#include <array>
#include <memory>
#include <new>
#include <utility>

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

/// Adds to `output` while `goes_on(bytes taken so far)`, until the data ends or is found damaged. Returns
/// zlib's last status.
template <class Condition>
int inflate_into(std::string& output, std::string_view input, const Condition& goes_on) {
  z_stream stream{};
  if (inflateInit2(&stream, kGzipWindow) != Z_OK) throw std::bad_alloc();
  const Stream guard(&stream, inflateEnd);
  int status = Z_OK;
  for (const std::size_t size = input.size(); goes_on(size - input.size()) && status == Z_OK;) {
    status = pump(stream, input, output, [&](bool /*is_last*/) { return inflate(&stream, Z_NO_FLUSH); });
    if (status == Z_STREAM_END && input.find_first_not_of('\0') != std::string_view::npos)
      status = inflateReset(&stream);
  }
  return status;
}

void check_inflated(std::size_t inflated, std::size_t taken) {
  static const std::size_t most = std::min<std::size_t>(limits::kInflatedBytes, available_memory() / 2);
  if (inflated > most)
    fail("the file unpacks to more than the limit of {}; gunzip it first", format_bytes(most));
  if (inflated > limits::kFreelyInflated + limits::kInflation * taken) {
    fail("the file unpacks to more than {}, past the limit of {} times its size; gunzip it first",
         format_bytes(inflated), limits::kInflation);
  }
}

/// Inflates everything to check its size against the limits, and discards the output.
void measure_inflated(std::string_view bytes) {
  std::string piece;
  std::size_t inflated = 0;
  inflate_into(piece, bytes, [&](std::size_t taken) {
    check_inflated(inflated += piece.size(), taken);
    piece.clear();
    return true;
  });
}

}  // namespace

std::string gunzip(std::string_view bytes) {
  constexpr std::size_t kSmall = 16 << 20;
  std::string text;
  bool is_measured = false;
  const int status = inflate_into(text, bytes, [&](std::size_t taken) {
    const bool is_suspect = text.size() > kSmall + limits::kInflation * taken;
    if (is_suspect && !std::exchange(is_measured, true)) measure_inflated(bytes);
    check_inflated(text.size(), taken);
    return true;
  });
  if (status == Z_BUF_ERROR) fail("the gzipped data is truncated");
  if (status != Z_STREAM_END) fail("the gzipped data is corrupt");
  return text;
}

std::string gunzip_beginning(std::string_view bytes, std::size_t count) {
  std::string text;
  inflate_into(text, bytes, [&](std::size_t /*taken*/) { return text.size() < count; });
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
