#include "base/write_file.hpp"

#include <fcntl.h>
#include <sys/resource.h>

#include <csignal>

#include "formats/samples.hpp"
#include "support/child.hpp"
#include "support/refusal.hpp"
#include "support/temp_dir.hpp"

namespace plait {
namespace {

namespace fs = std::filesystem;

TEST(WriteFile, ReplacesWhatALinkLeadsToAndKeepsItsPermissions) {
  const test::TempDir folder;
  const fs::path file = folder.write("file", "old");
  fs::permissions(file, fs::perms::owner_all);
  fs::create_symlink(file, folder.path() / "link");
  write_file(folder.path() / "link", {"ne", "", "w"});
  EXPECT_EQ(test::contents(file), "new");
  EXPECT_EQ(fs::status(file).permissions(), fs::perms::owner_all);
}

TEST(WriteFile, MakesWhatALinkWouldLeadTo) {
  const test::TempDir folder;
  fs::create_symlink("file", folder.path() / "link");
  write_file(folder.path() / "link", {"new"});
  EXPECT_EQ(test::contents(folder.path() / "file"), "new");
  fs::create_symlink("loop", folder.path() / "loop");
  EXPECT_REFUSED(write_file(folder.path() / "loop", {}), "Too many levels of symbolic links");
}

TEST(WriteFile, LeavesAFileThatIsReadOnly) {
  const test::TempDir folder;
  const fs::path file = folder.write("file", "old");
  fs::permissions(folder.path(), fs::perms::all);
  fs::permissions(file, fs::perms::owner_read | fs::perms::others_read);
  EXPECT_TRUE(test::holds_in_child([&] {
    constexpr uid_t kNobody = 65534;
    if (getuid() == 0 && setuid(kNobody) != 0) return false;  // root may write to anything
    return test::refusal<InputError>([&] { write_file(file, {"new"}); }).ends_with("Permission denied");
  }));
  EXPECT_EQ(test::contents(file), "old");
}

TEST(WriteFile, AFullDiskLeavesTheOldFileAndNothingElse) {
  const test::TempDir folder;
  const fs::path file = folder.write("file", "old");
  rlimit limit{};
  getrlimit(RLIMIT_FSIZE, &limit);
  const rlimit tight = {8, limit.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &tight);
  const std::string message =
      test::refusal<MachineError>([&] { write_file(file, {"more than eight bytes"}); });
  setrlimit(RLIMIT_FSIZE, &limit);
  std::signal(SIGXFSZ, handler);

  EXPECT_THAT(message, ::testing::HasSubstr("file: cannot write: File too large"));
  EXPECT_EQ(test::contents(file), "old");
  EXPECT_EQ(std::distance(fs::directory_iterator(folder.path()), {}), 1);
}

TEST(WriteFile, AKillLeavesTheOldFileAndNothingElse) {
  const test::TempDir folder;
  const fs::path file = folder.write("file", "old");
  const int nameless = open(folder.path().c_str(), O_TMPFILE | O_WRONLY, 0);
  EXPECT_FALSE(test::holds_in_child([&] {
    const rlimit tight = {8, 8};
    std::signal(SIGXFSZ, [](int) { raise(SIGKILL); });
    setrlimit(RLIMIT_FSIZE, &tight);
    test::refusal<Error>([&] { write_file(file, {"more than eight bytes"}); });
    return true;
  }));

  EXPECT_EQ(test::contents(file), "old");
  if (nameless < 0) GTEST_SKIP() << "this file system has no nameless files, so a draft is left";
  close(nameless);
  EXPECT_EQ(std::distance(fs::directory_iterator(folder.path()), {}), 1);
}

TEST(WriteFile, ABadPathIsTheCallersFault) {
  const test::TempDir folder;
  EXPECT_REFUSED(write_file(folder.path() / "absent/file", {}), "absent/file: cannot write: No such file");
  EXPECT_REFUSED(write_file(folder.path(), {}), "Is a directory");
}

}  // namespace
}  // namespace plait
