#include "ops/window.hpp"
#include "plait/experimental/compile.hpp"
#include "support/programs.hpp"

namespace plait::ir {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using Kind = Bag::Kind;

/// A network of one layer, built by hand: a 3x3 kernel over a 3x3 picture gives one number.
class OneConvolution : public ::testing::Test {
 protected:
  OneConvolution() {
    module_->append(block_);
    block_.append(conv_);
    module_->add_input("data", picture_);
    module_->add_output("conv", answer_);
  }

  std::string faults() const {
    return test::refusal([&] { verify(*module_); });
  }

  const Layout square_ = Layout::row_major({1, 1, 3, 3});
  std::unique_ptr<Module> module_ = std::make_unique<Module>();
  Block& block_ = module_->create_block();
  Object& picture_ = module_->create_object(module_->create_bag(Kind::input, DType::float32, 9), square_);
  Object& kernel_ = module_->create_object(
      module_->create_constant(Array::from<float>({9}, {1, 2, 3, 4, 5, 6, 7, 8, 9})), square_);
  Object& answer_ = module_->create_object(module_->create_bag(Kind::output, DType::float32, 1),
                                           Layout::row_major({1, 1, 1, 1}));
  Eval& conv_ = module_->create_eval(std::make_shared<ops::Conv>(ops::Window{{3}, {3}}, 1),
                                     {&picture_, &kernel_}, {&answer_});
};

TEST_F(OneConvolution, HasOneBlockOfOneInstruction) {
  EXPECT_EQ(module_->head(), &block_);
  EXPECT_EQ(module_->tail(), &block_);
  EXPECT_EQ(block_.parent(), module_.get());
  EXPECT_EQ(block_.prev(), nullptr);
  EXPECT_EQ(block_.next(), nullptr);
  ASSERT_EQ(block_.head(), &conv_);
  EXPECT_EQ(conv_.next(), nullptr);
  EXPECT_NE(ops::op_of<ops::Conv>(*block_.head()), nullptr);
  EXPECT_EQ(block_.head()->as<Copy>(), nullptr);
}

TEST_F(OneConvolution, LinksItsNamedPortsToTheInstruction) {
  ASSERT_EQ(module_->inputs().size(), 1);
  ASSERT_EQ(module_->outputs().size(), 1);
  EXPECT_EQ(module_->inputs()[0].name, "data");
  EXPECT_EQ(module_->outputs()[0].name, "conv");
  EXPECT_THAT(module_->inputs()[0].object->bag().readers(), ElementsAre(&conv_));
  EXPECT_THAT(module_->outputs()[0].object->bag().writers(), ElementsAre(&conv_));
  EXPECT_THAT(conv_.reads(), ElementsAre(&picture_.bag(), &kernel_.bag()));
  EXPECT_EQ(conv_.operand(0).layout().at(Shape{0, 0, 2, 2}), 8);
}

TEST_F(OneConvolution, Prints) {
  EXPECT_EQ(to_string(*module_), R"(input %1: 9 x float32
constant %3: 9 x float32
output %5: 1 x float32
in "data" = %1[1,1,3,3]
block {
  %5[1,1,1,1] = conv<kernel=[3,3]>(%1[1,1,3,3], %3[1,1,3,3])
}
out "conv" = %5[1,1,1,1]
)");
}

TEST_F(OneConvolution, Runs) {
  Engine engine = compile(std::move(module_));
  const Array picture = Array::from<float>({1, 1, 3, 3}, {9, 8, 7, 6, 5, 4, 3, 2, 1});
  EXPECT_EQ(engine.evaluate({{"data", picture}}).at("conv").values<float>()[0], 165);
}

TEST_F(OneConvolution, VerifierFindsAnUnattachedOperandAndAnOversizedLayoutTogether) {
  conv_.set_operand(0, nullptr);
  answer_.reset(answer_.bag(), square_);
  EXPECT_THAT(faults(), AllOf(HasSubstr("operand 0 is not attached"),
                              HasSubstr("spans elements [0, 9) of a bag of 1")));
}

TEST_F(OneConvolution, VerifierAppliesTheOpsShapeRule) {
  conv_.set_operand(1, &module_->create_object(kernel_.bag(), Layout::row_major({1, 1, 9, 1})));
  EXPECT_THAT(faults(), HasSubstr("the weights [1, 1, 9, 1] do not match the window"));
}

TEST_F(OneConvolution, VerifierFindsASecondWriterAndAWriteToAConstant) {
  block_.append(module_->create_copy(module_->create_object(picture_.bag(), answer_.layout()), answer_));
  block_.append(module_->create_copy(picture_, kernel_));
  EXPECT_THAT(faults(),
              AllOf(HasSubstr("%5 has a second writer"), HasSubstr("the constant %3 cannot be written")));
}

TEST_F(OneConvolution, VerifierFindsAReadBeforeTheWrite) {
  Object& late = module_->create_temporary(DType::float32, square_);
  conv_.set_operand(0, &late);
  Copy& copy = module_->create_copy(picture_, late);
  block_.append(copy);
  EXPECT_THAT(faults(), HasSubstr("is read before it is written"));
  block_.insert(&conv_, copy);
  verify(*module_);
}

TEST_F(OneConvolution, VerifierFindsATemporaryLeftPartlyUnwritten) {
  Bag& roomy = module_->create_bag(Kind::temporary, DType::float32, 10);
  block_.append(module_->create_copy(picture_, module_->create_object(roomy, square_)));
  EXPECT_THAT(faults(), HasSubstr("must fill its bag"));
}

TEST_F(OneConvolution, ErasingDropsUsesAndGarbageGoes) {
  conv_.erase();
  EXPECT_TRUE(block_.empty());
  EXPECT_TRUE(picture_.readers().empty());
  EXPECT_THAT(faults(), HasSubstr("%5 is never written"));
  module_->collect_garbage();
  EXPECT_THAT(module_->bags(), ElementsAre(&picture_.bag(), &answer_.bag()));
}

TEST(Bag, HasTwoWaysToBeReplaced) {
  Module module;
  Bag& old = module.create_bag(Kind::state, DType::float32, 1);
  Bag& fresh = module.create_bag(Kind::state, DType::float32, 1);
  const Object& view = module.create_object(old, Layout::row_major({1}));
  Shuffle& writer = module.create_shuffle();
  Shuffle& reader = module.create_shuffle();
  writer.set_into(&old);
  reader.set_from(&old);

  old.replace_all_deps_with(fresh);
  EXPECT_EQ(&view.bag(), &fresh);
  EXPECT_TRUE(old.objects().empty());
  EXPECT_EQ(writer.into(), &old);
  EXPECT_EQ(reader.from(), &old);

  old.replace_with(fresh);
  EXPECT_EQ(&view.bag(), &fresh);
  EXPECT_EQ(writer.into(), &fresh);
  EXPECT_EQ(reader.from(), &fresh);
  EXPECT_FALSE(old.is_used_directly());
  EXPECT_THAT(fresh.readers(), ElementsAre(&reader));
  EXPECT_THAT(fresh.writers(), ElementsAre(&writer));
}

TEST(State, IsKeptBetweenRunsAndReadInProgramOrder) {
  for (const char* device : {"reference", "cpu"}) {
    auto module = std::make_unique<Module>();
    Block& block = module->create_block();
    module->append(block);
    const auto pair = [&](Kind kind) -> Object& {
      return module->create_object(module->create_bag(kind, DType::int32, 2), Layout::row_major({2}));
    };
    Object& input = pair(Kind::input);
    Object& state = pair(Kind::state);
    Object& before = pair(Kind::temporary);
    Object& output = pair(Kind::output);
    module->add_input("x", input);
    module->add_output("previous, swapped", output);
    Shuffle& swap = module->create_shuffle();
    swap.set_from(&input.bag());
    swap.set_into(&state.bag());
    swap.moves = {{0, 1}, {1, 0}};
    block.append(module->create_copy(state, before));
    block.append(swap);
    block.append(module->create_copy(before, output));

    Engine engine = compile(std::move(module), {.device = device});
    const auto step = [&](const std::vector<int>& x) {
      return to_vector<int>(engine.evaluate({{"x", Array::from({2}, x)}}).begin()->second);
    };
    EXPECT_THAT(step({1, 2}), ElementsAre(0, 0));
    EXPECT_THAT(step({3, 4}), ElementsAre(2, 1));
  }
}

}  // namespace
}  // namespace plait::ir
