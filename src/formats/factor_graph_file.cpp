#include "formats/factor_graph_file.hpp"

#include "formats/text.hpp"

namespace plait::formats {

bool is_factor_graph_file(const std::filesystem::path& path, std::string_view /*beginning*/) {
  return extension_of(path) == ".uai";
}

}  // namespace plait::formats
