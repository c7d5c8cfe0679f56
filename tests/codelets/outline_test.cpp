#include "codelets/outline.hpp"

#include <gmock/gmock.h>

#include "codelets/type_name.hpp"

namespace plait::codelets {
namespace {

using ::testing::ElementsAre;

std::vector<std::string> qualified(const std::vector<ClassName>& names) {
  std::vector<std::string> all(names.size());
  std::ranges::transform(names, all.begin(), &ClassName::qualified);
  return all;
}

TEST(Outline, FindsOnlyClassesThatTheStubCanName) {
  const Outline outline = outline_of(R"code(
    const char* text = R"x(struct InText : V { )" )x"; char brace = '{'; int big = 1'000;
    enum class Enum : int { a };
    struct Declared; struct NoBase {};
    template <class T> void function(T) { struct Local : V {}; }
    namespace a::inline b { namespace {
      class [[x("{")]] alignas(8) __attribute__((packed)) One final : public V { struct Nested : V {}; };
    } }
    namespace alias = a;
    extern "C++" { struct Two : Base<struct Tag, int{1}> {}; }
    template <class T, bool = is<T>{}, class U = T> struct Three : V {};
    template <class T> struct Three<T*> : V {};
    template <> struct Three<int> : V {};
    namespace a { template class Three<Box<char>>; extern template class Three<long>; }
    struct One::Private : V {};
  )code");
  EXPECT_THAT(qualified(outline.classes),
              ElementsAre("a::b::One", "Two", "Three<int>", "a::Three<Box<char>>"));
  EXPECT_THAT(qualified(outline.templates), ElementsAre("Three", "Three"));
}

TEST(Outline, OffersOthersMembersOnlyToAClassThatMayInheritThem) {
  const Outline outline = outline_of(R"(
    struct A : public poplar::Vertex {
      A() : a{1}, b(2) { int local; }
      int a, b = 2, c{3}, d[4];
      union { float e; };
      bool compute(unsigned worker) const noexcept { return true; }
      Input<Vector<int>> f [[maybe_unused]];
    };
    struct B : Alias { int g; };
  )");
  EXPECT_THAT(outline.possible_members(outline.classes.at(0)), ElementsAre("a", "b", "c", "d", "e", "f"));
  EXPECT_THAT(outline.possible_members(outline.classes.at(1)),
              ElementsAre("a", "b", "c", "d", "e", "f", "g"));
}

TEST(TypeName, HasOneSpelling) {
  EXPECT_EQ(canonical_name(" ::a :: B< unsigned,long int unsigned , -4L,C<true> > "),
            "a::B<unsigned int, unsigned long, -4, C<true>>");
  EXPECT_EQ(canonical_name("B<std::int8_t, char, plait::half, my::size_t, long double, const int>"),
            "B<signed char, char, half, my::size_t, long double, const int>");
  EXPECT_EQ(canonical_name("half"), "half");
}

TEST(TypeName, IsNothingButAName) {
  for (const char* text :
       {"", "::", "A::", "int", "4", "A B", "A<", "A<int>>", "A<int>, B<int>", "A<int>::B", "A<f()>",
        "A<int>; int x", "A<\"\">", "A<int /* */>", "A<\n#include <x>\n>", "A<R\"", "A<'"}) {
    EXPECT_EQ(canonical_name(text), std::nullopt) << text;
  }
}

}  // namespace
}  // namespace plait::codelets
