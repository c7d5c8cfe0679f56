// The lock behind a Graph and an Engine. One written in Python could be left held by a KeyboardInterrupt, and
// Python's own would hang a forked child.
#include <thread>

#include "base/mutex.hpp"
#include "convert.hpp"
#include "definitions.hpp"

namespace plait::python {
namespace {

/// The GIL guards its members.
class Lock {
 public:
  explicit Lock(bool is_reentrant) : is_reentrant_(is_reentrant) {}

  void enter() {
    const bool is_held = is_reentrant_ && depth_ > 0 && holder_ == std::this_thread::get_id();
    if (!is_held && !mutex_.try_lock()) interruptibly([&] { mutex_.lock(); });
    holder_ = std::this_thread::get_id();
    ++depth_;
  }

  void leave() {
    if (--depth_ == 0) mutex_.unlock();
  }

 private:
  Mutex mutex_;
  bool is_reentrant_;
  std::thread::id holder_;
  int depth_ = 0;
};

}  // namespace

void define_lock(nb::module_& core) {
  nb::class_<Lock>(core, "Lock")
      .def(nb::init<bool>(), nb::arg("is_reentrant"))
      .def("__enter__", &Lock::enter)
      .def("__exit__", [](Lock& lock, const nb::args& /*exception*/) { lock.leave(); });
}

}  // namespace plait::python
