#include <array>
#include <csetjmp>
#include <cstdio>
#include <new>
#include <span>
#include <string>

// jpeglib.h needs <cstdio> first, and jerror.h numbers its codes by the settings in jpeglib.h.
#include <jpeglib.h>

#include <jerror.h>

#include "base/fail.hpp"
#include "base/limits.hpp"
#include "formats/pictures/exif.hpp"
#include "formats/pictures/picture.hpp"

namespace plait::formats {
namespace {

constexpr int kExifMarker = JPEG_APP0 + 1;
constexpr std::string_view kExifPrefix("Exif\0\0", 6);

/// JPEG stores the inks inverted, with 255 for none.
Picture rgb_from_cmyk(const Picture& cmyk) {
  Picture rgb = Picture::uninitialized(cmyk.height(), cmyk.width(), 3);
  const std::span inks = cmyk.pixels.values<std::uint8_t>();
  const std::span samples = rgb.pixels.mutable_values<std::uint8_t>();
  for (std::size_t pixel = 0; pixel < inks.size() / 4; ++pixel) {
    for (std::size_t c = 0; c < 3; ++c) {
      samples[3 * pixel + c] = (inks[4 * pixel + c] * inks[4 * pixel + 3] + 127) / 255;
    }
  }
  return rgb;
}

class JpegDecoder {
 public:
  JpegDecoder() {
    jpeg_.err = jpeg_std_error(&errors_);
    jpeg_.client_data = this;
    errors_.error_exit = on_error;
    errors_.emit_message = on_message;
    progress_.progress_monitor = on_progress;
  }
  JpegDecoder(const JpegDecoder&) = delete;
  JpegDecoder& operator=(const JpegDecoder&) = delete;
  ~JpegDecoder() { jpeg_destroy_decompress(&jpeg_); }

  Picture decode(std::string_view bytes) {
    guarded([&] { read_header(bytes); });
    check_size(std::ssize(bytes));
    const std::string exif(find_exif());  // decoding frees the markers
    Picture picture =
        Picture::uninitialized(jpeg_.output_height, jpeg_.output_width, jpeg_.output_components);
    std::uint8_t* pixels = picture.pixels.mutable_values<std::uint8_t>().data();
    guarded([&] { read_pixels(pixels, picture.width() * picture.channels()); });
    if (picture.channels() == 4) picture = rgb_from_cmyk(picture);
    turn_upright(picture, exif);
    return picture;
  }

 private:
  /// libjpeg reports errors by longjmp, so `work` must hold nothing that has a destructor.
  template <class Work>
  void guarded(const Work& work) {
    // NOLINTNEXTLINE(modernize-avoid-setjmp-longjmp): the only way out of the C library
    if (setjmp(escape_) != 0) throw_error();
    work();
  }

  [[noreturn]] void throw_error() {
    if (jpeg_.input_scan_number > limits::kJpegScans)
      fail("the JPEG is past the limit of {} scans", limits::kJpegScans);
    if (errors_.msg_code == JERR_OUT_OF_MEMORY) throw std::bad_alloc();
    if (errors_.msg_code == JWRN_JPEG_EOF) fail("cannot decode the JPEG: the file is cut off");
    std::array<char, JMSG_LENGTH_MAX> message{};
    errors_.format_message(reinterpret_cast<j_common_ptr>(&jpeg_), message.data());
    fail("cannot decode the JPEG: {}", message.data());
  }

  void read_header(std::string_view bytes) {
    jpeg_create_decompress(&jpeg_);
    jpeg_.progress = &progress_;
    jpeg_mem_src(&jpeg_, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
    jpeg_save_markers(&jpeg_, kExifMarker, 0xffff);
    jpeg_read_header(&jpeg_, TRUE);
    if (jpeg_.out_color_space == JCS_UNKNOWN) ERREXIT(&jpeg_, JERR_CONVERSION_NOTIMPL);
    jpeg_calc_output_dimensions(&jpeg_);
  }

  void check_size(std::int64_t bytes) const {
    const std::int64_t height = jpeg_.output_height;
    const std::int64_t width = jpeg_.output_width;
    check_picture_size(height, width);
    if (height * width / DCTSIZE2 <= 8 * bytes + limits::kUnlistedBlocks) return;
    if (jpeg_.arith_code != 0)
      fail("{}x{} pixels are past the limit for an arithmetic code of {} bytes", width, height, bytes);
    fail("the file is cut off: it is too short for the {}x{} pixels that it declares", width, height);
  }

  std::string_view find_exif() const {
    for (jpeg_saved_marker_ptr marker = jpeg_.marker_list; marker != nullptr; marker = marker->next) {
      const std::string_view data(reinterpret_cast<const char*>(marker->data), marker->data_length);
      if (data.starts_with(kExifPrefix)) return data.substr(kExifPrefix.size());
    }
    return {};
  }

  void read_pixels(std::uint8_t* pixels, std::int64_t row_size) {
    jpeg_start_decompress(&jpeg_);
    while (jpeg_.output_scanline < jpeg_.output_height) {
      JSAMPROW row = pixels + jpeg_.output_scanline * row_size;
      jpeg_read_scanlines(&jpeg_, &row, 1);
    }
    jpeg_finish_decompress(&jpeg_);
  }

  [[noreturn]] static void on_error(j_common_ptr jpeg) {
    // NOLINTNEXTLINE(modernize-avoid-setjmp-longjmp): the only way out of the C library
    std::longjmp(static_cast<JpegDecoder*>(jpeg->client_data)->escape_, 1);
  }

  static void on_progress(j_common_ptr jpeg) {
    if (static_cast<JpegDecoder*>(jpeg->client_data)->jpeg_.input_scan_number > limits::kJpegScans)
      on_error(jpeg);
  }

  /// After most warnings libjpeg makes up the missing pixels, so only cameras' harmless quirks pass.
  static void on_message(j_common_ptr jpeg, int level) {
    const int code = jpeg->err->msg_code;
    const bool harmless =
        code == JWRN_EXTRANEOUS_DATA || code == JWRN_JFIF_MAJOR || code == JWRN_NOT_SEQUENTIAL;
    if (level < 0 && !harmless) on_error(jpeg);
  }

  jpeg_decompress_struct jpeg_{};
  jpeg_error_mgr errors_{};
  jpeg_progress_mgr progress_{};
  std::jmp_buf escape_{};
};

}  // namespace

Picture read_jpeg(const MappedFile& file) {
  return with_context([&] { return file.path().string(); },
                      [&] { return JpegDecoder().decode(file.bytes()); });
}

}  // namespace plait::formats
