#pragma once

#include <nlohmann/json_fwd.hpp>

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace plait::formats {

/// A JSON value to be written. It keeps nlohmann-json, which compiles slowly, out of every other file.
class Json {
 public:
  /// Makes null.
  Json();
  Json(const Json& other);
  Json(Json&& other) noexcept;
  Json& operator=(Json other) noexcept;
  ~Json();

  // NOLINTBEGIN(google-explicit-constructor): objects are written as literals
  Json(std::string_view text);
  Json(const std::string& text) : Json(std::string_view(text)) {}
  Json(const char* text) : Json(std::string_view(text)) {}
  /// NaN and the infinities become null.
  Json(double number);
  Json(std::int64_t number);
  Json(std::integral auto number) : Json(static_cast<std::int64_t>(number)) {}
  Json(std::vector<Json> items);
  Json(const std::vector<std::int64_t>& items);
  Json(const std::vector<double>& items);
  // NOLINTEND(google-explicit-constructor)

  static Json object(std::initializer_list<std::pair<const char*, Json>> members);

  /// Adds a member to an object.
  void set(const std::string& key, Json value);

  /// Serialises the value as one line of ASCII. Bytes that are not UTF-8 become U+FFFD.
  std::string line() const;

 private:
  std::unique_ptr<nlohmann::ordered_json> value_;
};

}  // namespace plait::formats
