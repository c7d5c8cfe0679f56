// What only C++ has. The importer itself is tested from Python.
#include <gtest/gtest.h>

#include "plait/nn.hpp"
#include "support/refusal.hpp"
#include "support/temp_dir.hpp"

namespace plait::nn {
namespace {

TEST(Caffe, RunsOnlyWithWeightsThatAreGivenOrAskedFor) {
  using std::string_literals::operator""s;
  const test::TempDir folder;
  const auto net = folder.write("net.prototxt", R"(input: "x" input_shape { dim: 1 dim: 1 }
      layer { name: "y" type: "Scale" bottom: "x" top: "y" })");
  // One layer, named "y", whose blob holds 2.
  const auto weights = folder.write("net.caffemodel", "\xa2\x06\x0b\x0a\x01y\x3a\x06\x2a\x04\0\0\0\x40"s);
  const NamedArrays inputs = {{"x", Array::from<float>({2, 1}, {3, 4})}};

  const Model trained(net, weights.c_str());
  EXPECT_FALSE(trained.lacks_weights());
  EXPECT_TRUE(trained.inputs()[0].resizable);
  EXPECT_EQ(trained.run(inputs).at("y").values<float>()[1], 8);
  EXPECT_EQ(trained.with_random_weights().run(inputs).at("y").values<float>()[1], 8);

  const Model bare(net, {});
  EXPECT_TRUE(bare.lacks_weights());
  EXPECT_EQ(bare.with_random_weights().run(inputs).at("y").shape(), (Shape{2, 1}));
  EXPECT_REFUSED(bare.compile(inputs), "no weights");
}

}  // namespace
}  // namespace plait::nn
