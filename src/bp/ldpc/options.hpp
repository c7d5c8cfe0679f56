// The options of decoding.
#pragma once

#include "base/option_table.hpp"
#include "plait/decoder.hpp"

namespace plait::bp {

constexpr auto enum_names(Rule /*tag*/) {
  using enum Rule;
  return std::to_array<EnumName<Rule>>({{min_sum, "min_sum"}, {sum_product, "sum_product"}});
}

constexpr auto option_table(const DecoderSettings& /*tag*/) {
  return std::tuple{
      Option(&DecoderSettings::rule, {.name = "rule", .help = "How a check computes its messages"}),
      Option(&DecoderSettings::max_iter,
             {.name = "max_iter", .help = "The most iterations; a frame stops once it meets its checks"}),
      Option(&DecoderSettings::osd,
             {.name = "osd", .help = "Decode the frames that still fail by ordered statistics"}),
      Option(
          &DecoderSettings::osd_order,
          {.name = "osd_order", .help = "Ordered statistics try each pair among this many unreliable bits"}),
      Option(&DecoderSettings::scale,
             {.name = "scale",
              .help = "What min-sum multiplies its messages by",
              .when_unset = [] { return std::string("7/8, or less where that suits the code"); }}),
      Option(&DecoderSettings::posteriors,
             {.name = "posteriors", .help = "Also give each bit's LLR after decoding"}),
  };
}

}  // namespace plait::bp
