#include "ir/constant.hpp"

#include <algorithm>
#include <set>

#include "base/digest.hpp"
#include "base/fail.hpp"

namespace plait::ir {

Constant::Constant(std::string_view recipe, Sources sources, Compute compute)
    : key_(key_of(recipe, sources)), sources_(std::move(sources)), compute_(std::move(compute)) {
  for (const auto& source : sources_) depth_ = std::max(depth_, source->depth_ + 1);
}

const Array& Constant::value() {
  if (compute_) {
    value_ = compute_(sources_);
    compute_ = nullptr;
    sources_.clear();
    depth_ = 0;
  }
  return value_;
}

CacheKey Constant::key_of(std::string_view recipe, const Sources& sources) {
  std::vector<std::string_view> parts = {recipe};
  std::set<std::weak_ptr<const void>, std::owner_less<>> owners;
  for (const auto& source : sources) {
    const CacheKey& key = source->key();
    parts.push_back(key.name);
    owners.insert(key.owners.begin(), key.owners.end());
  }
  return {digest(parts), {owners.begin(), owners.end()}};
}

const CacheKey& Constant::key() {
  if (key_) return *key_;
  const std::string type = fmt::format("{} x {}", value_.size(), value_.dtype());
  if (value_.size_bytes() > kLargestKeyedByValue)
    return key_.emplace(CacheKey{fmt::format("{} at {}", type, value_.data()), {value_.owner()}});
  return key_.emplace(
      CacheKey{digest({type, {static_cast<const char*>(value_.data()), value_.size_bytes()}})});
}

}  // namespace plait::ir
