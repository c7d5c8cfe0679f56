#include "base/mapped_file.hpp"

#include <thread>

#include "codelets/support.hpp"
#include "support/refusal.hpp"
#include "support/temp_dir.hpp"

namespace plait {
namespace {

constexpr std::size_t kLargeFile = 1 << 20;

TEST(MappedFile, KeepsItsBytesWhateverIsDoneToTheFile) {
  const test::TempDir folder;
  for (const std::size_t size : {std::size_t{3}, kLargeFile}) {
    const std::string old(size, 'o');
    const MappedFile file(folder.write("data", old));
    for (const std::string& content : {std::string(size, 'n'), std::string()}) {
      folder.write("data", content);
      release_mapped_pages(file.borrow(DType::uint8, {std::ssize(old)}, file.bytes()));
      EXPECT_TRUE(file.bytes() == old);
    }
  }
}

TEST(MappedFile, NeedsNoTemporaryFolderAndLeavesNothingThere) {
  const test::TempDir folder;
  const test::TempDir temporary;
  const std::string content(kLargeFile, 'o');
  for (const std::filesystem::path& place : {temporary.path(), temporary.path() / "absent"}) {
    const test::Variable moved("TMPDIR", place);
    const MappedFile file(folder.write("data", content));
    folder.write("data", "");
    EXPECT_TRUE(file.bytes() == content);
    EXPECT_TRUE(std::filesystem::is_empty(temporary.path()));
  }
}

TEST(MappedFile, SurvivesAWriterThatKeepsCuttingTheFile) {
  const test::TempDir folder;
  const std::filesystem::path path = folder.write("data", "");
  const std::jthread writer([&](const std::stop_token& stop) {
    for (char fill = 0; !stop.stop_requested(); fill ^= 1)
      folder.write("data", std::string(kLargeFile, fill));
  });
  for (int attempt = 0; attempt < 100; ++attempt) {
    try {
      const MappedFile file(path);
      if (file.bytes().empty()) continue;
      EXPECT_EQ(file.bytes().find_first_not_of(file.bytes()[0]), std::string_view::npos);
    } catch (const InputError& error) {
      EXPECT_THAT(error.what(), ::testing::HasSubstr("changed while it was being read"));
    }
  }
}

TEST(MappedFile, TakesOnlyTheBeginningIfAsked) {
  const test::TempDir folder;
  EXPECT_EQ(MappedFile(folder.write("data", "abcdef"), 4).bytes(), "abcd");
}

TEST(MappedFile, NamesWhatItCannotRead) {
  const test::TempDir folder;
  EXPECT_REFUSED(MappedFile(folder.path() / "absent"), "absent: cannot read the file: No such file");
  EXPECT_REFUSED(MappedFile{folder.path()}, "Is a directory");
}

}  // namespace
}  // namespace plait
