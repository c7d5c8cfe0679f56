#include <png.h>

#include <array>
#include <bit>
#include <csetjmp>
#include <cstdio>
#include <new>

#include "base/fail.hpp"
#include "formats/pictures/exif.hpp"
#include "formats/pictures/picture.hpp"

namespace plait::formats {
namespace {

/// The most that deflate can shrink data by.
constexpr std::size_t kBestCompression = 1032;

class PngDecoder {
 public:
  explicit PngDecoder(std::string_view bytes)
      : rest_(bytes),
        png_(png_create_read_struct(PNG_LIBPNG_VER_STRING, this, on_error, ignore_warning)),
        info_(png_create_info_struct(png_)) {}
  PngDecoder(const PngDecoder&) = delete;
  PngDecoder& operator=(const PngDecoder&) = delete;
  ~PngDecoder() { png_destroy_read_struct(&png_, &info_, nullptr); }

  Picture decode() {
    if (info_ == nullptr) throw std::bad_alloc();
    guarded([&] { read_header(); });
    const std::int64_t height = png_get_image_height(png_, info_);
    const std::int64_t width = png_get_image_width(png_, info_);
    check_picture_size(height, width);
    if (height * png_get_rowbytes(png_, info_) / kBestCompression > rest_.size()) {
      fail("the file is cut off: it is too short for the {}x{} pixels that it declares", width, height);
    }

    const int type = png_get_color_type(png_, info_);
    Picture picture = Picture::uninitialized(height, width, (type & PNG_COLOR_MASK_COLOR) != 0 ? 3 : 1,
                                             png_get_bit_depth(png_, info_) == 16 ? 65535 : 255);
    picture.laid_over_white =
        (type & PNG_COLOR_MASK_ALPHA) != 0 || png_get_valid(png_, info_, PNG_INFO_tRNS) != 0;
    guarded([&] { read_pixels(picture); });

    png_uint_32 exif_size = 0;
    if (png_bytep exif = nullptr; png_get_eXIf_1(png_, info_, &exif_size, &exif) != 0) {
      turn_upright(picture, {reinterpret_cast<const char*>(exif), exif_size});
    }
    return picture;
  }

 private:
  /// libpng reports errors by longjmp, so `work` must hold nothing that has a destructor.
  template <class Work>
  void guarded(const Work& work) {
    // NOLINTNEXTLINE(modernize-avoid-setjmp-longjmp): the only way out of the C library
    if (setjmp(png_jmpbuf(png_)) != 0) fail("cannot decode the PNG: {}", message_.data());
    work();
  }

  void read_header() {
    png_set_read_fn(png_, this, on_read);
    png_set_user_limits(png_, PNG_UINT_31_MAX, PNG_UINT_31_MAX);  // Plait has its own
    // Text and colour profiles are not used, and may inflate to any size.
    png_set_keep_unknown_chunks(png_, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
    png_set_keep_unknown_chunks(png_, PNG_HANDLE_CHUNK_AS_DEFAULT, reinterpret_cast<png_const_bytep>("eXIf"),
                                1);
    png_read_info(png_, info_);
  }

  void read_pixels(Picture& picture) {
    auto* pixels = static_cast<png_bytep>(picture.pixels.mutable_data());
    const std::int64_t height = picture.height();
    const std::size_t row_size = picture.pixels.size_bytes() / height;
    png_set_expand(png_);
    if (std::endian::native == std::endian::little) png_set_swap(png_);
    if (picture.laid_over_white) {
      const auto white = static_cast<png_uint_16>(picture.white);
      const png_color_16 background = {0, white, white, white, white};
      png_set_background_fixed(png_, &background, PNG_BACKGROUND_GAMMA_SCREEN, 0, PNG_FP_1);
    }
    const int passes = png_set_interlace_handling(png_);
    png_read_update_info(png_, info_);
    if (png_get_rowbytes(png_, info_) != row_size) png_error(png_, "its kind of pixel is not supported");
    for (int pass = 0; pass < passes; ++pass) {
      for (std::int64_t y = 0; y < height; ++y) png_read_row(png_, pixels + y * row_size, nullptr);
    }
    png_read_end(png_, info_);
  }

  static void on_read(png_structp png, png_bytep data, std::size_t size) {
    std::string_view& rest = static_cast<PngDecoder*>(png_get_io_ptr(png))->rest_;
    if (size > rest.size()) png_error(png, "the file is cut off");
    rest.remove_prefix(rest.copy(reinterpret_cast<char*>(data), size));
  }

  [[noreturn]] static void on_error(png_structp png, const char* message) {
    auto& kept = static_cast<PngDecoder*>(png_get_error_ptr(png))->message_;
    std::snprintf(kept.data(), kept.size(), "%s", message);
    png_longjmp(png, 1);
  }

  /// Warnings concern metadata; damaged pixels are errors.
  static void ignore_warning(png_structp, const char*) {}

  std::string_view rest_;
  std::array<char, 256> message_{};
  png_structp png_;
  png_infop info_;
};

}  // namespace

Picture read_png(const MappedFile& file) {
  return with_context([&] { return file.path().string(); },
                      [&] { return PngDecoder(file.bytes()).decode(); });
}

}  // namespace plait::formats
