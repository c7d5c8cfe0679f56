#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <span>
#include <string>

#include "base/memory.hpp"
#include "base/mutex.hpp"
#include "plait/experimental/ir.hpp"

namespace plait::runtime {

/// Lets the Plans of one model share what they derive from its constants, such as packed weights.
/// It keeps nothing alive: an entry lasts as long as some Plan holds it.
class ConstantCache {
 public:
  /// Whether folded constants are shared too, and with them what is derived from them. Plans then hold on to
  /// them, which is a waste unless there will be more Plans than one.
  bool shares_folds = false;

  /// What `make` derives from `sources`, by a method that `recipe` fully describes.
  Buffer get(std::string recipe, std::span<const ir::Bag* const> sources,
             const std::function<Buffer()>& make);

 private:
  struct Entry {
    std::weak_ptr<std::byte> buffer;
    /// Of the sources that the key knows by address, which is theirs only while they live.
    std::vector<std::weak_ptr<const void>> owners;
    bool expired() const;
  };

  Mutex mutex_;
  std::map<std::string, Entry> entries_;
  std::size_t sweep_at_ = 0;
};

}  // namespace plait::runtime
