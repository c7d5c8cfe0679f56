#include "formats/array_file.hpp"

#include <array>
#include <cstdint>
#include <string>
#include <utility>

#include "base/fail.hpp"
#include "formats/gzip.hpp"
#include "formats/matrix_market.hpp"
#include "formats/npy.hpp"
#include "formats/onnx/onnx.hpp"
#include "formats/protobuf.hpp"
#include "formats/stored_array.hpp"
#include "formats/text.hpp"

namespace plait::formats {
namespace {

enum class Format : std::uint8_t { npy, onnx_tensor, matrix_market, png, jpeg, pnm, zip, git_lfs, unknown };

using Clue = std::pair<std::string_view, Format>;

constexpr auto kBeginnings = std::to_array<Clue>({
    {kNpyMagic, Format::npy},
    {"\x89PNG", Format::png},
    {"\xff\xd8\xff", Format::jpeg},
    {"P2", Format::pnm},
    {"P3", Format::pnm},
    {"P5", Format::pnm},
    {"P6", Format::pnm},
    {"PK\x03\x04", Format::zip},
    {protobuf::kGitLfsPointer, Format::git_lfs},
    // Protobuf has no signature, but a tensor begins with the key of its extents or else of its type.
    {"\x08", Format::onnx_tensor},
    {"\x10", Format::onnx_tensor},
});

constexpr auto kExtensions = std::to_array<Clue>({
    {".npy", Format::npy},
    {".pb", Format::onnx_tensor},
    {".png", Format::png},
    {".jpg", Format::jpeg},
    {".jpeg", Format::jpeg},
    {".pgm", Format::pnm},
    {".ppm", Format::pnm},
    {".pnm", Format::pnm},
});

Format detect(const MappedFile& file) {
  const std::string text = beginning_of(file);
  for (const auto& [beginning, format] : kBeginnings) {
    if (text.starts_with(beginning)) return format;
  }
  if (is_matrix_market(file.path(), text)) return Format::matrix_market;
  const std::string own = extension_of(file.path());
  for (const auto& [extension, format] : kExtensions) {
    if (own == extension) return format;
  }
  return Format::unknown;
}

std::variant<Numbers, Picture> read_any(const std::filesystem::path& path) {
  const MappedFile file(path);
  if (file.bytes().empty()) fail("{}: the file is empty", path.string());
  const Format format = detect(file);
  if (is_gzip(file.bytes()) && format != Format::matrix_market && format != Format::pnm)
    fail("{}: only Matrix Market, PGM and PPM may be gzipped; gunzip it", path.string());
  switch (format) {
    case Format::npy: return read_npy_numbers(file);
    case Format::matrix_market: return read_dense_matrix_market(TextFile(file));
    case Format::onnx_tensor: return Numbers{aligned(onnx::read_tensor(file).value)};
    case Format::png: return read_png(file);
    case Format::jpeg: return read_jpeg(file);
    case Format::pnm: return read_pnm(file);
    case Format::zip:
      fail("{}: this is an archive, such as .npz; save each array by itself with numpy.save", path.string());
    case Format::git_lfs:
      fail("{}: this is a Git LFS pointer; fetch the real file with `git lfs pull`", path.string());
    case Format::unknown: break;
  }
  fail(
      "{}: the format is not known; "
      "give a .npy file, an ONNX .pb tensor, Matrix Market, or a PNG, JPEG, PGM or PPM picture",
      path.string());
}

}  // namespace

std::variant<Array, Picture> read_array_file(const std::filesystem::path& path) {
  std::variant<Numbers, Picture> content = read_any(path);
  if (auto* picture = std::get_if<Picture>(&content)) return std::move(*picture);
  const auto& [array, is_complex] = std::get<Numbers>(content);
  if (is_complex)
    fail("{}: arrays of complex numbers are not supported; save one of real numbers or booleans",
         path.string());
  return array;
}

Numbers read_numbers(const std::filesystem::path& path) {
  const std::variant<Numbers, Picture> content = read_any(path);
  if (std::holds_alternative<Picture>(content))
    fail("{}: this is a picture; give a .npy or Matrix Market file", path.string());
  return std::get<Numbers>(content);
}

}  // namespace plait::formats
