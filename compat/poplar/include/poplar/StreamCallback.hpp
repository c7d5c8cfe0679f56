#pragma once

#include "poplar/detail/standard.hpp"

namespace poplar {

/// The host's end of a stream. Each transfer calls `fetch` and then `complete`; nothing is prefetched.
class StreamCallback {
 public:
  enum class Result { Success, NotAvailable };

  virtual ~StreamCallback() = default;
  virtual void fetch(void* elements) = 0;
  virtual void complete() {}
  virtual Result prefetch(void* /*elements*/) { return Result::NotAvailable; }
  virtual void invalidatePrefetched() {}
};

using LegacyStreamCallback = StreamCallback;

/// A StreamCallback, or anything that can be called with a pointer to the elements.
class StreamCallbackHandle {
 public:
  template <class Callable, class = decltype(std::declval<Callable&>()(std::declval<void*>()))>
  StreamCallbackHandle(Callable callable) {
    // Shared, since std::function would refuse a callable that cannot be copied.
    const auto shared = std::make_shared<Callable>(std::move(callable));
    transfer_ = [shared](void* elements) { (*shared)(elements); };
  }

  template <class Callback>
  StreamCallbackHandle(std::unique_ptr<Callback> callback) {
    const std::shared_ptr<StreamCallback> shared = std::move(callback);
    transfer_ = [shared](void* elements) {
      shared->fetch(elements);
      shared->complete();
    };
  }

 private:
  friend class Engine;
  std::function<void(void*)> transfer_;
};

}  // namespace poplar
