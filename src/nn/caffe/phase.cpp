#include "nn/caffe/phase.hpp"

#include <algorithm>

namespace plait::nn::caffe {

Phase::Phase(const Fields& state) : level_(state.integer("level", 0)) {
  state.ignore({"phase"});
  for (const std::string& stage : state.list<std::string>("stage")) stages_.insert(stage);
}

bool Phase::includes(const Fields& layer) const {
  const bool is_inclusive = layer.has("include");
  if (is_inclusive && layer.has("exclude")) fail("it may have include rules or exclude rules, but not both");
  const std::vector<Fields> rules = layer.blocks(is_inclusive ? "include" : "exclude");
  return (std::ranges::count_if(rules, [&](const Fields& rule) { return meets(rule); }) > 0) == is_inclusive;
}

bool Phase::meets(const Fields& rule) const {
  const auto is_on = [&](const std::string& stage) { return stages_.contains(stage); };
  const std::initializer_list<bool> conditions = {
      !is_set_to_train(rule),
      level_ >= rule.integer("min_level", level_),
      level_ <= rule.integer("max_level", level_),
      std::ranges::all_of(rule.list<std::string>("stage"), is_on),
      std::ranges::none_of(rule.list<std::string>("not_stage"), is_on),
  };
  rule.check_all_read();
  return std::ranges::count(conditions, false) == 0;
}

bool is_set_to_train(const Fields& fields) { return !fields.choice("phase", {"TRAIN", "TEST"}, true); }

}  // namespace plait::nn::caffe
