#pragma once

#include <initializer_list>
#include <string_view>
#include <vector>

namespace plait::codelets {

/// Splits preprocessed C++ into words, numbers, literals, `::` and single characters: views of `code`.
std::vector<std::string_view> tokenize(std::string_view code);

bool is_one_of(std::string_view token, std::initializer_list<std::string_view> words);

/// Whether the token is a word, and not a keyword.
bool is_identifier(std::string_view token);

/// Whether the token is a word or a number, so that it needs a space before another.
bool is_alphanumeric(std::string_view token);

}  // namespace plait::codelets
