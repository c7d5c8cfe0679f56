#include "formats/pictures/picture.hpp"

#include <zlib.h>

#include <array>

#include "base/element.hpp"
#include "formats/array_file.hpp"
#include "formats/pictures/exif.hpp"
#include "formats/samples.hpp"
#include "support/refusal.hpp"
#include "support/temp_dir.hpp"

namespace plait::formats {
namespace {

using namespace std::string_literals;
using ::testing::ElementsAre;
using ::testing::FloatNear;
using ::testing::Pointwise;

/// The samples' 3x2 pixels, and the same after a quarter turn clockwise.
constexpr std::array<float, 18> kColours = {255, 0,  0,  0,   255, 0,   0,   0,   255,
                                            10,  20, 30, 128, 128, 128, 250, 240, 0};
constexpr std::array<float, 18> kTurned = {10, 20,  30, 255, 0,   0, 128, 128, 128,
                                           0,  255, 0,  250, 240, 0, 0,   0,   255};

Picture read_sample(const std::string& name) {
  return std::get<Picture>(read_array_file(test::sample(name)));
}

Picture read(const std::string& name, const std::string& bytes) {
  const test::TempDir folder;
  return std::get<Picture>(read_array_file(folder.write(name, bytes)));
}

std::vector<float> samples(const Picture& picture) { return to_vector<float>(picture.pixels); }

/// One pixel from each block of 8x8.
std::vector<float> blocks(const Picture& picture) {
  const std::vector<float> all = samples(picture);
  std::vector<float> picked;
  for (std::int64_t y = 4; y < picture.height(); y += 8) {
    for (std::int64_t x = 4; x < picture.width(); x += 8) {
      const auto pixel = all.begin() + (y * picture.width() + x) * picture.channels();
      picked.insert(picked.end(), pixel, pixel + picture.channels());
    }
  }
  return picked;
}

std::string big_endian(std::uint32_t value) {
  return {static_cast<char>(value >> 24), static_cast<char>(value >> 16), static_cast<char>(value >> 8),
          static_cast<char>(value)};
}

TEST(Png, EveryStorageGivesTheSameColours) {
  for (const std::string name : {"rgb.png", "interlaced.png"}) {
    const Picture picture = read_sample(name);
    EXPECT_THAT(picture.pixels.shape(), ElementsAre(2, 3, 3)) << name;
    EXPECT_THAT(samples(picture), testing::ElementsAreArray(kColours)) << name;
    EXPECT_FALSE(picture.laid_over_white);
  }
  EXPECT_THAT(samples(read_sample("turned.png")), testing::ElementsAreArray(kTurned));
}

TEST(Png, TransparencyIsLaidOverWhite) {
  std::vector<float> faint(kColours.begin(), kColours.end());
  for (float& sample : faint) sample = 255 - (255 - sample) * 7 / 255;
  EXPECT_THAT(samples(read_sample("alpha.png")), Pointwise(FloatNear(0.5), faint));
  EXPECT_TRUE(read_sample("palette.png").laid_over_white);
}

TEST(Png, GreyHasAtLeastEightBits) {
  EXPECT_THAT(samples(read_sample("grey1.png")), ElementsAre(255, 0, 255));
  EXPECT_THAT(samples(read_sample("grey16.png")), ElementsAre(0, 257, 25700, 65535));
  EXPECT_EQ(read_sample("grey16.png").white, 65535);
}

TEST(Png, ChecksTheDeclaredSizeFirst) {
  const auto declaring = [](std::uint32_t side) {
    std::string png = test::contents(test::sample("rgb.png"));
    png.replace(16, 8, big_endian(side) + big_endian(side));
    return png.replace(29, 4, big_endian(crc32(0, reinterpret_cast<const Bytef*>(&png[12]), 17)));
  };
  EXPECT_REFUSED(read("a.png", declaring(2'000'000)), "2000000x2000000 is past the limit");
  EXPECT_REFUSED(read("a.png", declaring(16'000)), "too short for the 16000x16000 pixels");
}

TEST(Png, NoticesAChangedByte) {
  std::string png = test::contents(test::sample("rgb.png"));
  png[png.find("IDAT") + 10] ^= 1;
  EXPECT_REFUSED(read("a.png", png), "a.png: cannot decode the PNG");
}

TEST(Jpeg, EveryStorageGivesTheSameColours) {
  for (const char* name : {"rgb.jpg", "progressive.jpg", "cmyk.jpg"}) {
    const Picture picture = read_sample(name);
    EXPECT_THAT(picture.pixels.shape(), ElementsAre(16, 24, 3)) << name;
    EXPECT_THAT(blocks(picture), Pointwise(FloatNear(2), kColours)) << name;
  }
  EXPECT_THAT(blocks(read_sample("grey.jpg")), ElementsAre(255, 0, 0, 10, 128, 250));
  EXPECT_THAT(blocks(read_sample("turned.jpg")), Pointwise(FloatNear(2), kTurned));
}

TEST(Jpeg, RefusesRatherThanMakeUpPixels) {
  std::string jpeg = test::contents(test::sample("rgb.jpg"));
  EXPECT_REFUSED(read("a.jpg", jpeg.substr(0, jpeg.size() - 12) + "\xff\xd9"), "premature end of data");
  jpeg.replace(jpeg.find("\xff\xc0") + 5, 4, big_endian(60'000U << 16 | 60'000U));
  EXPECT_REFUSED(read("a.jpg", jpeg), "60000x60000 is past the limit");
}

TEST(Picture, AFileCutAnywhereIsRefusedWithoutPrinting) {
  ::testing::internal::CaptureStderr();
  for (const char* name : {"interlaced.png", "rgb.jpg", "progressive.jpg"}) {
    const std::string whole = test::contents(test::sample(name));
    for (std::size_t size = 1; size < whole.size(); ++size) {
      EXPECT_REFUSED(read(name, whole.substr(0, size)), "the file is cut off") << name << size;
    }
  }
  EXPECT_EQ(::testing::internal::GetCapturedStderr(), "");
}

TEST(Exif, EveryOrientation) {
  // As Pillow's exif_transpose shows [[1, 2, 3], [4, 5, 6]]; 0 and 9 mean nothing.
  const std::vector<std::vector<float>> shown = {
      {1, 2, 3, 4, 5, 6}, {1, 2, 3, 4, 5, 6}, {3, 2, 1, 6, 5, 4}, {6, 5, 4, 3, 2, 1}, {4, 5, 6, 1, 2, 3},
      {1, 4, 2, 5, 3, 6}, {4, 1, 5, 2, 6, 3}, {6, 3, 5, 2, 4, 1}, {3, 6, 2, 5, 1, 4}, {1, 2, 3, 4, 5, 6}};
  for (char orientation = 0; orientation < 10; ++orientation) {
    const std::string exif = "II*\0\x08\0\0\0\x01\0\x12\x01\x03\0\x01\0\0\0"s + orientation + '\0';
    Picture picture = {Array::from<std::uint8_t>({2, 3, 1}, {1, 2, 3, 4, 5, 6})};
    for (std::size_t size = 0; size < exif.size(); ++size) turn_upright(picture, exif.substr(0, size));
    EXPECT_FALSE(picture.turned_upright);
    turn_upright(picture, exif);
    EXPECT_EQ(samples(picture), shown.at(orientation)) << +orientation;
    EXPECT_EQ(picture.width(), orientation >= 5 && orientation <= 8 ? 2 : 3);
  }
}

TEST(Pnm, ReadsFilesAsPeopleSaveThem) {
  for (const std::string& file : {
           "P2 3 1 255 10 32 35"s,
           "\xef\xbb\xbfP2\r\n# by hand\r\n3\t1\r\n\r\n255# white\r\n010 32 # 7\r\n35\r\n# end"s,
           "P2\r3 1\r#\r255\r10 32 35\r"s,
           "P5\n3 1\n255\n\n #"s,
           "P5\r3 1\r255\r\n #"s,
           "P5\r\n3 1\r\n255\r\n\n #"s,
           "P5 3 1 65535\n\0\n\0 \0#"s,
       }) {
    EXPECT_THAT(samples(read("a", file)), ElementsAre(10, 32, 35)) << file;
  }
}

TEST(Pnm, ScalesColoursToEightBits) {
  for (const std::string& file : {"P3 1 2 15  0 1 2  7 8 15"s, "P6 1 2 15 \0\x01\x02\x07\x08\x0f"s}) {
    EXPECT_THAT(read("a", file).pixels.shape(), ElementsAre(2, 1, 3));
    EXPECT_THAT(samples(read("a", file)), ElementsAre(0, 17, 34, 119, 136, 255));
  }
}

TEST(Pnm, NamesTheFault) {
  EXPECT_REFUSED(read("a.pgm", "P2\n2 1\n255\n1 2.5"),
                 "a.pgm: line 4: a sample must be a whole number, not '2.5'");
  EXPECT_REFUSED(read("a.pgm", "P2 2 1 9\n1 10"), "line 2: the sample 10 is above the maximum of 9");
  EXPECT_REFUSED(read("a.pgm", "P5 1 1 9\nA"), "the sample 65 is above the maximum of 9");
  EXPECT_REFUSED(read("a.pgm", "P2 2 1 255 100 "), "ends where a sample should be");
  EXPECT_REFUSED(read("a.pgm", "P2 2 1 255 1 2 3"), "more than the 2x1 pixels");
  EXPECT_REFUSED(read("a.pgm", "P5 9000 9000 255 abc"), "too short for the 9000x9000 pixels");
  EXPECT_REFUSED(read("a.pgm", "P5 4294967296 4294967296 255 "), "past the limit");
  EXPECT_REFUSED(read("a.pgm", "P5 0 1 255 "), "has no pixels");
  EXPECT_REFUSED(read("a.pgm", "P2 1 1 0 0"), "must be from 1 to 65535");
  EXPECT_REFUSED(read("a.pnm", "P4 1 1 0"), "not a PGM or PPM");
}

}  // namespace
}  // namespace plait::formats
