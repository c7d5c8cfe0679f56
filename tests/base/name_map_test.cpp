#include "base/name_map.hpp"

#include <gtest/gtest.h>

#include <map>
#include <random>
#include <string>

namespace plait {
namespace {

TEST(NameMap, AgreesWithAStandardMapAndKeepsTheOrderOfInsertion) {
  NameMap<std::string, int> names;
  std::map<std::string, int> expected;
  std::vector<std::pair<std::string, int>> in_order;
  std::minstd_rand random(1);  // NOLINT(bugprone-random-generator-seed): runs must repeat
  for (int i = 0; i < 5000; ++i) {
    const std::string name = std::to_string(random() % 4000).substr(1);  // some are empty
    ASSERT_EQ(names.find(name) != nullptr, expected.contains(name));
    const auto [value, is_new] = names.insert(name, i);
    ASSERT_EQ(is_new, expected.emplace(name, i).second);
    ASSERT_EQ(*value, expected[name]);
    if (is_new) in_order.emplace_back(name, i);
  }
  EXPECT_EQ(names.entries(), in_order);
}

}  // namespace
}  // namespace plait
