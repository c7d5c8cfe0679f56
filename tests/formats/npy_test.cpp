#include "formats/npy.hpp"

#include <numeric>

#include "base/element.hpp"
#include "formats/array_file.hpp"
#include "formats/samples.hpp"
#include "support/refusal.hpp"
#include "support/temp_dir.hpp"

namespace plait::formats {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

class Npy : public ::testing::Test {
 protected:
  static Array read_sample(const std::string& name) {
    return std::get<Array>(read_array_file(test::sample(name)));
  }

  Array read(const std::string& bytes) const {
    return std::get<Array>(read_array_file(folder_.write("a.npy", bytes)));
  }

  Array read_with(const std::string& header, const std::string& data = "") const {
    return read(std::string(kNpyMagic) + std::string{1, 0, static_cast<char>(header.size()), 0} + header +
                data);
  }

  Array read_with(const std::string& descr, const std::string& shape, const std::string& data) const {
    return read_with("{'descr': " + descr + ", 'fortran_order': False, 'shape': " + shape + "}", data);
  }

  test::TempDir folder_;
};

TEST_F(Npy, ReadsEveryTypeAndWritesWhatNumPyDoes) {
  for (int code = 0; code <= static_cast<int>(DType::float64); ++code) {
    const auto dtype = static_cast<DType>(code);
    const std::string name = std::string(to_string(dtype)) + ".npy";
    const Array array = read_sample(name);
    const Array wanted = to_array<int>(dtype, {2, 3}, {0, 1, 2, 3, 4, 100});
    EXPECT_EQ(array.dtype(), dtype);
    EXPECT_EQ(array.shape(), wanted.shape());
    EXPECT_EQ(to_vector<int>(array), to_vector<int>(wanted));
    write_npy(folder_.path() / name, wanted);
    EXPECT_EQ(test::contents(folder_.path() / name), test::contents(test::sample(name)));
  }
}

TEST_F(Npy, ScalarsAndEmptyArrays) {
  EXPECT_THAT(read_sample("scalar.npy").shape(), IsEmpty());
  EXPECT_THAT(to_vector<float>(read_sample("scalar.npy")), ElementsAre(2.5));
  EXPECT_THAT(read_sample("empty.npy").shape(), ElementsAre(0));
  for (const char* name : {"scalar.npy", "empty.npy"}) {
    write_npy(folder_.path() / name, read_sample(name));
    EXPECT_EQ(test::contents(folder_.path() / name), test::contents(test::sample(name)));
  }
}

TEST_F(Npy, EveryStorageGivesOneAlignedArray) {
  std::vector<int> wanted(24);
  std::iota(wanted.begin(), wanted.end(), 0);
  for (const char* name : {"fortran.npy", "big_endian.npy", "version2.npy", "version3.npy", "tensor.pb"}) {
    const Array array = read_sample(name);
    EXPECT_THAT(array.shape(), ElementsAre(2, 3, 4)) << name;
    EXPECT_EQ(to_vector<int>(array), wanted) << name;
    EXPECT_EQ(reinterpret_cast<std::uintptr_t>(array.data()) % size_of(array.dtype()), 0) << name;
  }
}

TEST_F(Npy, ReadsOtherWritersHeaders) {
  const Array array = read_with(R"({"shape":(1L,),"fortran_order":False,"descr":"=u2"})", "\x01\x02");
  EXPECT_EQ(array.values<std::uint16_t>()[0], 0x0201);
  EXPECT_EQ(load<std::uint8_t>(read_with("'|b1'", "()", "\xff").data()), 1);
}

TEST_F(Npy, RefusesOtherElementsByName) {
  EXPECT_REFUSED(read_with("'|O'", "()", ""), "a.npy: arrays of Python objects are not supported");
  EXPECT_REFUSED(read_with("'<c8'", "()", std::string(8, '\0')), "complex numbers");
  EXPECT_REFUSED(read_with("'<U3'", "()", ""), "strings");
  EXPECT_REFUSED(read_with("[('x', '<f4')]", "()", ""), "records");
  EXPECT_REFUSED(read_with("'<f16'", "()", ""), "type 'f16'");
}

TEST_F(Npy, RefusesDamage) {
  EXPECT_REFUSED(read_with("'<f4'", "(1000000, 1000000)", "abcd"), "4000000000000 bytes, but only 4 follow");
  EXPECT_REFUSED(read_with("'<f4'", "(4294967296, 4294967296)", ""), "too large");
  EXPECT_REFUSED(read_with("'<f4'", "(99999999999999999999,)", ""), "impossible extent");
  EXPECT_REFUSED(read_with("'<f4'", "(-1,)", ""), "negative extent");
  EXPECT_REFUSED(read_with("'<f4'", "(1 2)", ""), "expected ')'");
  EXPECT_REFUSED(read_with("{'descr': '<f4'}"), "lacks descr, fortran_order or shape");
  const std::string whole = test::contents(test::sample("version2.npy"));
  for (std::size_t size = kNpyMagic.size(); size < whole.size(); ++size) {
    EXPECT_REFUSED(read(whole.substr(0, size)), "cut off") << size;
  }
}

TEST_F(Npy, ContentOutranksTheExtension) {
  EXPECT_EQ(read(test::contents(test::sample("tensor.pb"))).size(), 24);
  const std::string png = test::contents(test::sample("rgb.png"));
  EXPECT_EQ(std::get<Picture>(read_array_file(folder_.write("a.jpg", png))).width(), 3);
  EXPECT_REFUSED(read("PK\x03\x04"), "such as .npz");
  EXPECT_REFUSED(read("version https://git-lfs"), "Git LFS pointer");
  EXPECT_REFUSED(read(""), "the file is empty");
  EXPECT_REFUSED(read_array_file(folder_.write("a.NPY", "1,2,3")), "not a .npy file");
  EXPECT_REFUSED(read_array_file(folder_.write("a.gif", "GIF89a")), "a.gif: the format is not known");
}

}  // namespace
}  // namespace plait::formats
