#pragma once

#include <cstddef>
#include <random>
#include <string>

namespace plait::fuzz {

/// Changes one value of a Poplar executable or of a protobuf message, or one word or line of a text, and
/// leaves the rest well formed. Changes to bytes seldom get past the reader, or make a size large. Returns
/// false if `file` is none of those.
bool mutate_structure(std::string& file, std::minstd_rand& random);

/// libFuzzer's own mutation.
void mutate_bytes(std::string& bytes, std::size_t most);

}  // namespace plait::fuzz
