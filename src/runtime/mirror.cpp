#include "runtime/mirror.hpp"

#include "runtime/resident.hpp"

namespace plait::runtime {
namespace {

/// The deleter of a mirrored Array's owner, by which its Mirror is found.
struct MirrorHandle {
  Mirror* mirror;
  bool owns;

  void operator()(const void* /*owner*/) const {
    if (owns) delete mirror;
  }
};

Array view_with(const Array& array, bool writable, std::shared_ptr<const void> owner) {
  return writable ? Array::borrow(array.dtype(), array.shape(), array.mutable_data(), std::move(owner))
                  : Array::borrow(array.dtype(), array.shape(), array.data(), std::move(owner));
}

}  // namespace

void Mirror::fetch() {
  if (!host_is_current_) twin_->read(host_.mutable_data());
  host_is_current_ = true;
}

void Mirror::use_on_host(Use use) {
  const std::scoped_lock lock(mutex_);
  fetch();
  if (use == Use::write) twin_is_current_ = false;
}

std::shared_ptr<DeviceMemory> Mirror::use_on(DeviceHeap& heap, Use use) {
  const std::scoped_lock lock(mutex_);
  if (heap_ != &heap) {
    fetch();
    twin_ = heap.allocate(host_.size_bytes());
    heap_ = &heap;
    twin_is_current_ = false;
  }
  if (use == Use::write) {
    host_is_current_ = false;
  } else if (!twin_is_current_) {
    twin_->write(host_.data());
  }
  twin_is_current_ = true;
  return twin_;
}

Array mirrored(const Array& array) {
  if (mirror_of(array) != nullptr) return array;
  auto* mirror = new Mirror(array);
  return view_with(array, true, {mirror, MirrorHandle{mirror, true}});
}

Mirror* mirror_of(const Array& array) {
  const MirrorHandle* handle = std::get_deleter<MirrorHandle>(array.owner());
  return handle != nullptr ? handle->mirror : nullptr;
}

// NOLINTBEGIN(bugprone-return-const-ref-from-parameter): they wrap an argument, within one expression
const Array& fetched(const Array& array) {
  if (Mirror* mirror = mirror_of(array)) mirror->use_on_host(Mirror::Use::read);
  return array;
}

const Array& touched(const Array& array) {
  if (Mirror* mirror = mirror_of(array)) mirror->use_on_host(Mirror::Use::write);
  return array;
}
// NOLINTEND(bugprone-return-const-ref-from-parameter)

Array lent(const Array& array, Mirror::Use use) {
  std::shared_ptr<const void> owner;
  if (Mirror* mirror = mirror_of(array)) owner = {mirror, MirrorHandle{mirror, false}};
  if (AddressSpace* space = space_of(array))
    owner = resident(*space, array.dtype(), {0}, nullptr, nullptr).owner();
  return view_with(array, use == Mirror::Use::write, std::move(owner));
}

}  // namespace plait::runtime
