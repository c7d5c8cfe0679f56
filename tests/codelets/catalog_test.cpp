#include "codelets/catalog.hpp"

#include <fmt/format.h>

#include <limits>

#include "base/fail.hpp"
#include "codelets/support.hpp"
#include "support/refusal.hpp"

namespace plait::codelets {
namespace {

using test::Vertices;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

constexpr const char* kSource = R"code(
#include <poplar/HalfFloat.hpp>
#include <poplar/Vertex.hpp>
#include <print.h>
#include <exception>
using namespace poplar;

enum class Mode : short { off, on };
struct Pair { int first = 1, second = 2; };
struct Owner { ~Owner() {} };

class [[poplar::constraint("elem(*in) != elem(*out)")]] Kinds : public Vertex {
 public:
  Input<half> in;
  Output<Vector<double, VectorLayout::ONE_PTR, 8, true>> out;
  Vector<InOut<bool>, VectorLayout::SCALED_PTR32> flags;
  Vector<Input<Vector<unsigned char>>> rows;
  InOut<VectorList<long long, VectorListLayout::COMPACT_DELTAN, 4>> list;
  const Vector<unsigned> own;
  const short count = 3;
  Mode mode{Mode::on};
  Pair pair;
  float table[2] = {1, 2};
  static constexpr int kStatic = 1;
  void compute() {}
 private:
  int secret = 0;
};

#define FIELD(name) Input<float> name##_in
struct Base : Vertex { FIELD(first); };
using Alias = Base;
struct Derived final : Alias {
  Output<float> out;
  InOut<float> total;
  Output<half> small;
  int calls = 10;
  void compute() {
    out = first_in * 2;
    *out += 1;
    total += out;
    small = total;
    small *= small;
    out = total;
    ++calls;
  }
};

struct Workers : MultiVertex {
  Workers();
  const unsigned step;
  InOut<Vector<unsigned>> sums;
  void compute(unsigned worker) { sums[worker] += step * numWorkers() + worker; }
};

struct Stops : Vertex {
  int how;
  Input<Vector<int>> in;
  Input<VectorList<int>> rows;
  bool compute() {
    if (how == 2) throw std::exception();
    if (how == 3) throw 3;
    assert(how != 4);
    return how == 5 ? in[-1] : how == 6 ? rows[1][2] : how == 0;
  }
};

namespace outer::inner {
template <class T, unsigned N = 2>
struct Scale : Vertex {
  Scale();
  InOut<Vector<T>> x;
  void compute() { for (T& element : x) element *= N; }
};
template struct Scale<unsigned>;
}

class Private : public Vertex { Input<float> in; public: Private(); void compute() {} };
class Uncopied : public Vertex { Input<float> in; public: Uncopied(); Uncopied(const Uncopied&) {} void compute() {} };
struct Hides : Base { Input<float> first_in; void compute() {} };
struct InArray : Vertex { Input<float> ins[2]; void compute() {} };
struct OfStructs : Vertex { Input<Vector<Pair>> pairs; void compute() {} };
struct Virtual : Vertex { virtual void compute() {} };
struct VirtualBase : Vertex, virtual Pair { void compute() {} };
struct Owns : Vertex { Owner owner; void compute() {} };
struct PointsAtItself : Vertex { int x = 0; int* p = &x; void compute() {} };
struct Throws : Vertex { Throws() { throw 1; } void compute() {} };
struct NoWorker : MultiVertex { void compute() {} };
struct NotAVertex : Pair { void compute() {} };
)code";

/// The source is compiled once for all the tests.
class Codelets : public ::testing::Test {
 protected:
  static void SetUpTestSuite() {
    workspace.emplace();
    catalog.emplace().add_source(kSource, {.checked = true});
  }
  static void TearDownTestSuite() {
    catalog.reset();
    workspace.reset();
  }

  static inline std::optional<test::Workspace> workspace;
  static inline std::optional<Catalog> catalog;
};

std::vector<std::string> fields_of(const VertexClass& found) {
  constexpr const char* kRoles[] = {"input", "output", "in_out", "own"};
  constexpr const char* kForms[] = {"scalar", "vector", "scalars", "vectors"};
  std::vector<std::string> fields;
  fields.reserve(found.fields.size());
  for (const auto& [name, offset, dtype, role, form] : found.fields) {
    fields.push_back(fmt::format("{} {} {} {} {}", offset, name, kRoles[static_cast<int>(role)],
                                 kForms[static_cast<int>(form)], dtype));
  }
  return fields;
}

TEST_F(Codelets, ListEveryKindOfField) {
  EXPECT_THAT(
      fields_of(*catalog->find("Kinds")),
      ElementsAre("0 in input scalar float16", "16 out output vector float64", "32 flags in_out scalars bool",
                  "48 rows input vectors uint8", "64 list in_out vectors int64", "80 own own vector uint32",
                  "96 count own scalar int16", "98 mode own scalar int16"));
  Vertices kinds(catalog->find("Kinds"));
  EXPECT_EQ(kinds.field<short>("count"), 3);
  EXPECT_EQ(kinds.field<short>("mode"), 1);
}

TEST_F(Codelets, InheritFieldsAndWriteThroughScalars) {
  std::vector<float> in = {3}, out = {0}, total = {-5};  // NOLINT(readability-isolate-declaration)
  std::vector<std::uint16_t> small = {0};
  Vertices derived(catalog->find("Derived"));
  derived.connect("first_in", in);
  derived.connect("out", out);
  derived.connect("total", total);
  derived.connect("small", small);
  EXPECT_EQ(derived.run(), "ok");
  EXPECT_EQ(total[0], 2);
  EXPECT_EQ(out[0], 2);
  EXPECT_EQ(small[0], 0x4400);  // 4
  EXPECT_EQ(derived.field<int>("calls"), 11);
}

TEST_F(Codelets, RunTheWorkersThatAreAskedFor) {
  const auto found = catalog->find("Workers");
  EXPECT_EQ(found->workers, 6);
  EXPECT_THAT(found->prototype, ::testing::Each(std::byte{0}));
  std::vector<unsigned> sums(6);
  Vertices workers(found, 2);
  workers.connect("sums", sums);
  workers.field<unsigned>("step", 1) = 10;
  EXPECT_EQ(workers.run(2, 5), "ok");
  EXPECT_THAT(sums, ElementsAre(0, 0, 64, 66, 68, 0));
}

TEST_F(Codelets, SayWhichVertexStoppedAndWhy) {
  std::vector<int> three(3);
  std::vector<FieldSpan> rows = {{three.data(), 3}, {three.data(), 2}};
  Vertices stops(catalog->find("Stops"), 3);
  stops.connect("in", three);
  stops.connect("rows", rows);
  const auto run = [&](int how) {
    stops.field<int>("how", 1) = how;
    return stops.run();
  };
  EXPECT_EQ(run(1), "1: compute() returned false");
  EXPECT_EQ(run(2), "1: compute() threw: std::exception");
  EXPECT_EQ(run(3), "1: compute() threw an exception");
  EXPECT_THAT(run(4), HasSubstr("1: assert(how != 4) failed at <string>:"));
  EXPECT_EQ(run(5), "1: index -1 is outside field \"in\", of size 3");
  EXPECT_EQ(run(6), "1: index 2 is outside vector 1 of field \"rows\", of size 2");
  EXPECT_EQ(run(0), "ok");
}

TEST_F(Codelets, CompileAnInstanceWhenItIsNamed) {
  const auto found = catalog->find("outer::inner::Scale<half, 3>");
  EXPECT_EQ(catalog->find("::outer::inner::Scale< poplar::half,3u >"), found);
  EXPECT_EQ(catalog->find("outer::inner::Scale<unsigned>"),
            catalog->find("outer::inner::Scale<std::uint32_t>"));
  std::vector<std::uint16_t> x = {0x3c00, 0xc000};  // 1, -2
  Vertices scale(found);
  scale.connect("x", x);
  EXPECT_EQ(scale.run(), "ok");
  EXPECT_THAT(x, ElementsAre(0x4200, 0xc600));
  EXPECT_REFUSED(catalog->find("outer::inner::Scale<flaot>"), "flaot");
}

TEST_F(Codelets, RefuseAClassThatCouldNotRunSafely) {
  EXPECT_REFUSED(catalog->find("Private"),
                 "\"Private\": the field at byte 0 cannot be connected: make it public");
  EXPECT_REFUSED(catalog->find("Uncopied"), "the field at byte 0 cannot be connected");
  EXPECT_REFUSED(catalog->find("Hides"), "a name of its own");
  EXPECT_REFUSED(catalog->find("InArray"), "member \"ins\" cannot be connected");
  EXPECT_REFUSED(catalog->find("OfStructs"), "member \"pairs\" cannot be connected");
  EXPECT_REFUSED(catalog->find("Virtual"), "virtual function");
  EXPECT_REFUSED(catalog->find("VirtualBase"), "virtual function or base");
  EXPECT_REFUSED(catalog->find("Owns"), "no destructor");
  EXPECT_REFUSED(catalog->find("PointsAtItself"), "into itself");
  EXPECT_REFUSED(catalog->find("Throws"), "its constructor threw");
  EXPECT_REFUSED(catalog->find("Base"), "needs a public compute()");
  EXPECT_REFUSED(catalog->find("NoWorker"), "compute(unsigned worker)");
}

TEST_F(Codelets, ListTheKnownNamesForAnUnknownOne) {
  EXPECT_REFUSED(catalog->find("NotAVertex"),
                 "no vertex class \"NotAVertex\"; the codelets have Base, Derived,");
  EXPECT_REFUSED(catalog->find("Scale<float>"), "outer::inner::Scale<...>");
  EXPECT_REFUSED(catalog->find("Kinds; int x"), "is not the name of a class");
  EXPECT_REFUSED(Catalog().find("Kinds"), "no codelets yet");
}

TEST_F(Codelets, PointAtTheUsersLineInACompileError) {
  const std::string message = test::refusal([] {
    catalog->add_source(
        "#include <plait/vertex.hpp>\n"
        "template <class T> struct Bad : plait::Vertex {\n"
        "  plait::Input<T> in;\n"
        "  void compute() { *in = 1; }\n"
        "};\n"
        "template struct Bad<int>;\n",
        {});
  });
  EXPECT_THAT(message, ::testing::ContainsRegex("<string>:4:[0-9]+: error"));
  EXPECT_THAT(message, Not(HasSubstr("stub")));
  EXPECT_THAT(test::refusal([] { catalog->add_source("namespace open {\nint x;", {}); }),
              AllOf(HasSubstr("<string>:2:"), Not(HasSubstr("stub"))));
  EXPECT_REFUSED(catalog->add_source("\n#include \"absent.hpp\"", {}), "<string>:2:10: fatal error");
}

TEST_F(Codelets, LeaveTheCallersFloatingPointModeAlone) {
  Catalog().add_source("", {.flags = {"-ffast-math"}});
  const volatile float least = std::numeric_limits<float>::min();
  EXPECT_GT(least / 2, 0);
}

TEST_F(Codelets, RefuseAFunctionThatIsNeverDefined) {
  EXPECT_REFUSED(
      catalog->add_source(
          "struct Helper { Helper(); int x; };\n" + test::class_with_value("Uses", "Helper().x"), {}),
      "Helper::Helper()");
}

TEST_F(Codelets, RefuseWhatIsNotSourceOrHasNoCompiler) {
  EXPECT_REFUSED(catalog->add_file(workspace->write("binary", {"a\0b", 3}), {}),
                 "binary: this is neither C++");
  const test::Variable compiler("PLAIT_CXX", workspace->path() / "absent");
  EXPECT_THAT(test::refusal<MachineError>([] { catalog->add_source("", {}); }), HasSubstr("install g++"));
}

}  // namespace
}  // namespace plait::codelets
