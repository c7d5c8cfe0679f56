#include "backends/gpu/runtime/device.hpp"

#include <charconv>
#include <map>

#include "backends/gpu/drivers/nvrtc.hpp"
#include "base/digest.hpp"
#include "base/fail.hpp"
#include "base/mutex.hpp"
#include "cache/disk_cache.hpp"

namespace plait::gpu {
namespace {

/// This is far more kernels than one model needs. Past it, those that no Plan holds are dropped.
constexpr std::size_t kMostFunctions = 2048;

/// Only a success is kept, since a driver may yet be installed or started.
std::shared_ptr<const Platform> platform_called(const std::string& name) {
  if (name != "cuda" && name != "opencl") return nullptr;
  static auto* const mutex = new Mutex;
  static auto* const found = new std::map<std::string, std::shared_ptr<const Platform>>;
  const std::scoped_lock lock(*mutex);
  if (const auto known = found->find(name); known != found->end()) return known->second;
  const auto platform = std::make_shared<Platform>(Platform{name, {}, {}, this_process()});
  try {
    platform->devices = name == "cuda" ? find_cuda_devices() : find_opencl_devices();
    found->emplace(name, platform);
  } catch (const MachineError& error) {
    platform->absence = error.what();
  }
  return platform;
}

/// The N of `kind:N`.
std::size_t ordinal_of(std::string_view name) {
  const std::size_t colon = name.find(':');
  if (colon == std::string_view::npos) return 0;
  std::size_t ordinal = 0;
  const auto [end, error] = std::from_chars(name.data() + colon + 1, name.data() + name.size(), ordinal);
  if (error != std::errc() || end != name.data() + name.size())
    fail("there is no device {:?}; a number must follow the colon, as in {}:0", name, name.substr(0, colon));
  return ordinal;
}

/// Listing the devices is enough to start a driver's threads, which a child lacks.
[[noreturn]] void refuse_after_fork(std::string_view device) {
  throw MachineError(
      fmt::format("{} was listed or opened before a fork, and cannot be used in the child; "
                  "start processes with spawn or exec",
                  device));
}

}  // namespace

std::vector<std::shared_ptr<const Platform>> platforms() {
  return {platform_called("cuda"), platform_called("opencl")};
}

Device* Device::open(const std::string& name) {
  const auto platform = platform_called(name.substr(0, name.find(':')));
  if (platform == nullptr) return nullptr;
  const std::size_t ordinal = ordinal_of(name);
  if (ordinal >= platform->devices.size()) {
    const std::string cause = platform->devices.empty() ? platform->absence
                                                        : fmt::format("the last is {}:{}", platform->name,
                                                                      platform->devices.size() - 1);
    throw MachineError(fmt::format("the device {} is not available: {}", name, cause));
  }
  if (platform->process != this_process()) refuse_after_fork(name);
  static std::mutex mutex;
  static auto* const opened = new std::map<const AvailableDevice*, Device>;
  const std::scoped_lock lock(mutex);
  const AvailableDevice& available = platform->devices[ordinal];
  if (const auto known = opened->find(&available); known != opened->end()) return &known->second;
  return &opened->try_emplace(&available, fmt::format("{}:{}", platform->name, ordinal), available.open())
              .first->second;
}

Device::Device(std::string name, std::unique_ptr<Driver> driver)
    : name_(std::move(name)), driver_(std::move(driver)), process_(this_process()) {}

bool Device::is_inherited() const { return this_process() != process_; }

Driver& Device::driver() const {
  if (is_inherited()) refuse_after_fork(name_);
  return *driver_;
}

std::shared_ptr<const Function> Device::function(const std::string& source, const std::string& kernel,
                                                 const std::vector<std::string>& options) {
  const std::string key =
      digest({driver().properties().identity, source, kernel, fmt::to_string(fmt::join(options, " "))});
  if (const std::scoped_lock lock(mutex_); functions_.contains(key)) return functions_[key];

  const DiskCache cache = DiskCache::open("kernels");
  std::shared_ptr<const Function> function;
  if (const auto saved = cache.get(key); saved && saved->size() == 1)
    function = driver_->load(saved->front(), kernel);
  if (function == nullptr) {
    const Driver::Compiled compiled = driver_->compile(source, kernel, options);
    if (!compiled.binary.empty()) cache.put(key, {compiled.binary});
    function = compiled.function;
  }

  const std::scoped_lock lock(mutex_);
  if (functions_.size() >= kMostFunctions)
    std::erase_if(functions_, [](const auto& item) { return item.second.use_count() == 1; });
  return functions_.try_emplace(key, function).first->second;
}

void Device::check_fits(const Function& function, const std::string& name, int group_size) const {
  if (function.largest_group < group_size) {
    throw SourceRejected(fmt::format("{} can run {} in groups of at most {} work-items, and it needs {}",
                                     name_, name, function.largest_group, group_size));
  }
  // The driver keeps this memory for as long as the process lasts.
  if (const std::size_t most = driver().properties().memory / 8; function.private_bytes > most) {
    throw SourceRejected(fmt::format("the local variables of {} would take {} of {}, where {} may be spared",
                                     name, format_bytes(function.private_bytes), name_, format_bytes(most)));
  }
}

std::shared_ptr<const Memory> Device::table(const std::shared_ptr<const void>& owner, const std::string& name,
                                            const Upload& upload) {
  return tables_.get({fmt::format("{} {}", owner.get(), name), {owner}}, upload);
}

}  // namespace plait::gpu
