#include "cache/archive.hpp"
#include "codelets/catalog.hpp"
#include "codelets/process.hpp"
#include "codelets/support.hpp"
#include "support/refusal.hpp"

namespace plait::codelets {
namespace {

namespace fs = std::filesystem;

constexpr const char* kTemplate = R"(
#include <plait/vertex.hpp>
namespace sizes {
using Word = unsigned long;
template <class T> struct Of : plait::Vertex { int value = sizeof(T); void compute() {} };
template struct Of<Word>;
template <> struct Of<plait::half> : Of<char> {};
}
)";

TEST(AheadOfTime, LoadsWithNoCompiler) {
  const test::Workspace workspace;
  const fs::path file = workspace.path() / "told by content.cpp";
  compile_codelets({workspace.write("a.cpp", test::class_with_value("Seven", "SEVEN")),
                    workspace.write("b.cpp", kTemplate)},
                   file, {.flags = {"-DSEVEN=7", "-std=c++17", "-Wall", "-Wextra", "-Werror"}});

  const test::Variable compiler("PLAIT_CXX", workspace.path() / "absent");
  Catalog catalog;
  catalog.add_file(file, {});
  const auto seven = catalog.find("Seven");
  EXPECT_EQ(test::value_of(seven), 7);
  EXPECT_EQ(test::value_of(catalog.find("sizes::Of<Word>")), 8);
  EXPECT_EQ(test::value_of(catalog.find("sizes::Of< long unsigned >")), 8);
  EXPECT_EQ(test::value_of(catalog.find("sizes::Of<half>")), 1);
  EXPECT_REFUSED(catalog.find("sizes::Of<int>"), "only the instances that their sources name");
  catalog.add_file(file, {});
  EXPECT_EQ(catalog.find("Seven"), seven);

  EXPECT_REFUSED(compile_codelets({file}, workspace.path() / "again"), "compiled already");
  fs::resize_file(file, fs::file_size(file) - 1);
  EXPECT_REFUSED(catalog.add_file(file, {}), "the file is damaged");
}

TEST(AheadOfTime, RefusesAnotherVersion) {
  const test::Workspace workspace;
  const fs::path file = workspace.write("old", pack_archive({"codelet format 0 on vax", "code"}));
  EXPECT_REFUSED(Catalog().add_file(file, {}), "is for \"codelet format 0 on vax\", but this is");
}

TEST(AheadOfTime, RefusesToWriteAFileWithNoClasses) {
  const test::Workspace workspace;
  const fs::path source = workspace.write("a.cpp", "template <class T> struct A : plait::Vertex {};");
  EXPECT_REFUSED(compile_codelets({source}, workspace.path() / "out"), "a.cpp: there is no vertex class");
  EXPECT_REFUSED(compile_codelets({}, workspace.path() / "out"), "no sources");
  EXPECT_FALSE(fs::exists(workspace.path() / "out"));
}

}  // namespace
}  // namespace plait::codelets
