#include "formats/json.hpp"

#include <nlohmann/json.hpp>

namespace plait::formats {

using JsonValue = nlohmann::ordered_json;

Json::Json() : value_(std::make_unique<JsonValue>()) {}
Json::Json(const Json& other) : value_(std::make_unique<JsonValue>(*other.value_)) {}
Json::Json(std::string_view text) : value_(std::make_unique<JsonValue>(text)) {}
Json::Json(double number) : value_(std::make_unique<JsonValue>(number)) {}
Json::Json(std::int64_t number) : value_(std::make_unique<JsonValue>(number)) {}
Json::Json(const std::vector<std::int64_t>& items) : value_(std::make_unique<JsonValue>(items)) {}
Json::Json(const std::vector<double>& items) : value_(std::make_unique<JsonValue>(items)) {}
Json::Json(Json&& other) noexcept = default;
Json::~Json() = default;

Json::Json(std::vector<Json> items) : value_(std::make_unique<JsonValue>(JsonValue::array())) {
  for (Json& item : items) value_->push_back(std::move(*item.value_));
}

Json& Json::operator=(Json other) noexcept {
  value_ = std::move(other.value_);
  return *this;
}

Json Json::object(std::initializer_list<std::pair<const char*, Json>> members) {
  Json object;
  *object.value_ = JsonValue::object();
  for (const auto& [key, value] : members) object.set(key, value);
  return object;
}

void Json::set(const std::string& key, Json value) { (*value_)[key] = std::move(*value.value_); }

std::string Json::line() const {
  return value_->dump(-1, ' ', /*ensure_ascii=*/true, JsonValue::error_handler_t::replace) + '\n';
}

}  // namespace plait::formats
