#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>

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

/// Skips the nodes and weights. Refusals name the file.
Metadata read_metadata(const std::filesystem::path& path);

}  // namespace plait::formats::onnx
