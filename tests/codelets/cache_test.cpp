#include "cache/disk_cache.hpp"

#include <fmt/format.h>

#include <thread>

#include "codelets/catalog.hpp"
#include "codelets/process.hpp"
#include "codelets/support.hpp"
#include "support/allocations.hpp"
#include "support/refusal.hpp"

namespace plait::codelets {
namespace {

namespace fs = std::filesystem;
using Parts = std::vector<std::string>;

TEST(DiskCache, EvictsTheEntryThatWasUsedLongestAgoAndNothingElse) {
  const test::TempDir folder;
  const fs::path stranger = folder.write("notes.txt", std::string(5000, 'x'));
  const DiskCache cache(folder.path(), 2500);
  const Parts parts = {std::string(1000, 'x'), ""};
  cache.put("first", parts);
  cache.put("second", parts);
  const auto now = fs::file_time_type::clock::now();
  fs::last_write_time(folder.path() / "first.entry", now - std::chrono::hours(2));
  fs::last_write_time(folder.path() / "second.entry", now - std::chrono::hours(1));
  EXPECT_EQ(cache.get("first"), parts);
  cache.put("third", parts);

  EXPECT_EQ(cache.get("first"), parts);
  EXPECT_EQ(cache.get("second"), std::nullopt);
  EXPECT_EQ(cache.get("third"), parts);
  EXPECT_TRUE(fs::exists(stranger));
}

TEST(DiskCache, MissesAnEntryThatIsDamagedInAnyByte) {
  const test::TempDir folder;
  const DiskCache cache(folder.path(), 1000);
  cache.put("key", {"one", "two"});
  const std::string bytes = *read_file(folder.path() / "key.entry");
  for (std::size_t i = 0; i < bytes.size(); ++i) {
    folder.write("key.entry", bytes.substr(0, i));
    EXPECT_EQ(cache.get("key"), std::nullopt);
    folder.write("key.entry", std::string(bytes).replace(i, 1, "?"));
    EXPECT_EQ(cache.get("key"), std::nullopt);
  }
  folder.write("other.entry", bytes);
  EXPECT_EQ(cache.get("other"), std::nullopt);
}

TEST(DiskCache, NeverShowsHalfOfAnEntry) {
  const test::TempDir folder;
  const DiskCache cache(folder.path(), 1 << 20);
  const Parts parts = {std::string(100'000, 'x')};
  const auto use = [&] {
    for (int i = 0; i < 10; ++i) {
      cache.put("key", parts);
      EXPECT_TRUE(cache.get("key") == parts);
    }
  };
  const std::jthread other(use);
  use();
}

TEST(DiskCache, IsPrivateOrElseIsNotUsed) {
  const test::Workspace workspace;
  const fs::path folder = workspace.path() / "codelets";
  DiskCache::open("codelets").put("trusted", {"a"});
  EXPECT_EQ(fs::status(folder).permissions(), fs::perms::owner_all);

  fs::permissions(folder, fs::perms::all);
  EXPECT_EQ(DiskCache::open("codelets").get("trusted"), std::nullopt);
  DiskCache::open("codelets").put("fallback", {"b"});
  EXPECT_FALSE(fs::exists(folder / "fallback.entry"));

  const test::Variable unusable("PLAIT_CACHE_DIR", workspace.write("a file", ""));
  EXPECT_EQ(DiskCache::open("codelets").get("fallback"), Parts{"b"});
}

TEST(DiskCache, AndScratchFoldersSurviveTheFailureOfEachAllocation) {
  const test::TempDir folder;
  const test::TempDir temporary;
  const test::Variable moved("TMPDIR", temporary.path());
  const DiskCache cache(folder.path(), 1000);
  const auto work = [&] {
    const TemporaryFolder scratch;
    scratch.write("file", "text");
    cache.put("key", {"one", "two"});
  };
  for (std::int64_t spared = test::count_allocations(work); spared-- > 0;) {
    try {
      const test::FailingAllocation failing(spared);
      work();
    } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): what is left behind matters
    }
    ASSERT_TRUE(fs::is_empty(temporary.path())) << "allocation " << spared;
    ASSERT_EQ(cache.get("key"), (Parts{"one", "two"})) << "allocation " << spared;
  }
}

/// Compiles by way of a script that counts its calls.
class CachedCodelets : public ::testing::Test {
 protected:
  CachedCodelets() { fs::permissions(script_, fs::perms::owner_all); }

  int load(const CodeletOptions& options) {
    catalog_.add_file(source_, options);
    return test::value_of(catalog_.find("Value"));
  }

  bool ran_the_compiler() const { return fs::remove(workspace_.path() / "counting c++.ran"); }

  test::Workspace workspace_;
  fs::path script_ = workspace_.write("counting c++", "#!/bin/sh\n: > \"$0.ran\"\nexec ${CXX:-c++} \"$@\"\n");
  test::Variable compiler_{"PLAIT_CXX", script_};
  fs::path source_ =
      workspace_.write("a \"quoted\" $folder/value.cpp",
                       "#include \"value.hpp\"\n" + test::class_with_value("Value", "kValue + EXTRA"));
  Catalog catalog_;
};

TEST_F(CachedCodelets, AreCompiledAgainOnlyWhenAnInputChanges) {
  const fs::path header = workspace_.write("include/value.hpp", "constexpr int kValue = 1;");
  CodeletOptions options = {.flags = {"-O0", "-I", header.parent_path(), "-DEXTRA=0"}};
  EXPECT_EQ(load(options), 1);
  EXPECT_TRUE(ran_the_compiler());
  const auto first = catalog_.find("Value");

  EXPECT_EQ(load(options), 1);
  EXPECT_EQ(catalog_.find("Value"), first);
  Catalog().add_file(source_, options);
  EXPECT_FALSE(ran_the_compiler());

  const fs::file_time_type time = fs::last_write_time(header);
  fs::last_write_time(workspace_.write(header, "constexpr int kValue = 2;"), time);
  EXPECT_EQ(load(options), 2);
  workspace_.write(source_.parent_path() / "value.hpp", "constexpr int kValue = 3;");
  EXPECT_EQ(load(options), 3) << "a new header hides the old one";
  options.flags.back() = "-DEXTRA=10";
  EXPECT_EQ(load(options), 13);
  workspace_.write(source_, test::class_with_value("Value", "4"));
  EXPECT_EQ(load(options), 4);
  EXPECT_EQ(test::value_of(first), 1);
}

TEST_F(CachedCodelets, NoticeAHeaderThatWasMissing) {
  const fs::path first = workspace_.path() / "first";  // which does not exist yet
  const fs::path second =
      workspace_.write("second/sub/value.hpp", "#include \"inner.hpp\"").parent_path().parent_path();
  workspace_.write("second/inner.hpp", "#define VALUE 1");
  workspace_.write(source_,
                   "#include <sub/value.hpp>\n#if __has_include(<more.hpp>)\n#include <more.hpp>\n#endif\n" +
                       test::class_with_value("Value", "VALUE"));
  const CodeletOptions options = {.flags = {"-O0", "-w", "-isystem", first, "-isystem", second}};
  EXPECT_EQ(load(options), 1);
  workspace_.write("second/sub/inner.hpp", "#define VALUE 2");
  EXPECT_EQ(load(options), 2) << "beside the header that includes it";
  workspace_.write("first/sub/value.hpp", "#define VALUE 3");
  EXPECT_EQ(load(options), 3) << "earlier on the path";
  workspace_.write("second/more.hpp", "#define VALUE 4");
  EXPECT_EQ(load(options), 4) << "asked for by __has_include";
}

TEST_F(CachedCodelets, NoticeAHeaderThatAMacroNames) {
  workspace_.write(source_, "#if __has_include(NAME)\n#include NAME\n#else\n#define VALUE 1\n#endif\n" +
                                test::class_with_value("Value", "VALUE"));
  const CodeletOptions options = {.flags = {"-O0", "-DNAME=\"local.hpp\""}};
  EXPECT_EQ(load(options), 1);
  workspace_.write(source_.parent_path() / "local.hpp", "#define VALUE 2");
  EXPECT_EQ(load(options), 2);
}

TEST_F(CachedCodelets, NoticeAStaticLibraryThatIsRebuiltOrFoundEarlier) {
  const auto build = [&](const std::string& folder, int value) {
    const TemporaryFolder scratch;
    const fs::path code = workspace_.write(folder + "/k.cpp", fmt::format("int k() {{ return {}; }}", value));
    const fs::path object = scratch.path() / "k.o";
    ASSERT_FALSE(run_program({script_, "-c", "-fPIC", code, "-o", object}, "", scratch).failed);
    ASSERT_FALSE(
        run_program({find_program("ar").value(), "rcs", code.parent_path() / "libk.a", object}, "", scratch)
            .failed);
  };
  workspace_.write(source_, "int k();\n" + test::class_with_value("Value", "k()"));
  const CodeletOptions options = {
      .flags = {"-O0", "-L", workspace_.path() / "first", "-L", workspace_.path() / "second", "-lk"}};
  build("second", 1);
  EXPECT_EQ(load(options), 1);
  EXPECT_TRUE(ran_the_compiler());
  EXPECT_EQ(load(options), 1);
  EXPECT_FALSE(ran_the_compiler());
  build("second", 2);
  EXPECT_EQ(load(options), 2);
  build("first", 3);
  EXPECT_EQ(load(options), 3);
}

TEST_F(CachedCodelets, SurviveDamageAndLibrariesThatStayLoaded) {
  const CodeletOptions options = {.flags = {"-O0", "-Wl,-z,nodelete"}};
  workspace_.write(source_, test::class_with_value("Value", "1"));
  Catalog().add_file(source_, options);
  for (const auto& entry : fs::directory_iterator(workspace_.path() / "codelets")) {
    fs::resize_file(entry, entry.file_size() / 2);
  }
  EXPECT_TRUE(ran_the_compiler());
  Catalog().add_file(source_, options);
  EXPECT_TRUE(ran_the_compiler());

  workspace_.write(source_, test::class_with_value("Value", "2"));
  EXPECT_EQ(load(options), 2);
}

}  // namespace
}  // namespace plait::codelets
