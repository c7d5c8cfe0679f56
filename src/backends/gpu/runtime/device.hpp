#pragma once

#include <sys/types.h>

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>

#include "backends/gpu/drivers/driver.hpp"
#include "backends/gpu/runtime/channel.hpp"
#include "base/weak_cache.hpp"

namespace plait::gpu {

/// A Driver, with what its Plans share. It lasts as long as the process, since drivers unload in no known
/// order.
class Device {
 public:
  /// Returns null unless `name` is `cuda` or `opencl`, perhaps with `:N`. Throws MachineError if there is no
  /// such device.
  static Device* open(const std::string& name);

  Device(std::string name, std::unique_ptr<Driver> driver);

  /// The name is such as "cuda:0".
  const std::string& name() const { return name_; }
  /// This throws in a forked child, where no driver works.
  Driver& driver() const;
  bool is_inherited() const;
  /// Returns true at the first call only.
  bool take_first_use() { return !is_used_.exchange(true); }

  /// Returns the compiled kernel, from memory, the disk cache or the compiler.
  std::shared_ptr<const Function> function(const std::string& source, const std::string& kernel,
                                           const std::vector<std::string>& options = {});

  /// Throws SourceRejected unless the device can launch `function`, called `name`, in groups of that size.
  void check_fits(const Function& function, const std::string& name, int group_size) const;

  ChannelPool& channels() { return channels_; }

  using Upload = std::function<std::shared_ptr<const Memory>()>;
  /// Returns the table `name` of `owner`. It calls `upload` unless some Plan still holds that table.
  std::shared_ptr<const Memory> table(const std::shared_ptr<const void>& owner, const std::string& name,
                                      const Upload& upload);

 private:
  std::string name_;
  std::unique_ptr<Driver> driver_;
  pid_t process_;
  std::atomic<bool> is_used_ = false;
  std::mutex mutex_;
  std::unordered_map<std::string, std::shared_ptr<const Function>> functions_;
  WeakCache<const Memory> tables_;
  ChannelPool channels_;
};

/// The devices of one kind, or why there are none.
struct Platform {
  std::string name;  ///< "cuda" or "opencl".
  std::vector<AvailableDevice> devices;
  std::string absence;
  pid_t process;  ///< The process that looked for them.
};

/// Looks for CUDA and OpenCL devices. A kind that had none is sought again at the next call.
std::vector<std::shared_ptr<const Platform>> platforms();

}  // namespace plait::gpu
