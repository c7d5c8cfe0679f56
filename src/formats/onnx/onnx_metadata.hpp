#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

namespace plait::formats::onnx {

/// What an ONNX file says about itself. None of it bears on the results.
struct Metadata {
  std::string producer_name;
  std::string domain;
  std::string description;
  std::string graph_name;
  std::string graph_description;
  std::int64_t version = INT64_MAX;  ///< The default is what ONNX Runtime reports for none.
  /// Where exporters leave class names, vocabularies and sample rates.
  std::map<std::string, std::string> properties;
};

/// Of a ModelProto, whose nodes and weights it skips. It throws protozero's exceptions.
Metadata parse_metadata(std::string_view model);

}  // namespace plait::formats::onnx
