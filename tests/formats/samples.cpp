#include "formats/samples.hpp"

#include "base/mapped_file.hpp"

namespace plait::test {

std::filesystem::path sample(const std::string& name) { return std::filesystem::path(PLAIT_SAMPLES) / name; }

std::string contents(const std::filesystem::path& file) { return std::string(MappedFile(file).bytes()); }

}  // namespace plait::test
