#pragma once

/// The thread that is running, as host_kernel.hpp tells it to a kernel.
struct Thread {
  struct {
    unsigned x;
  } number, block, threads, blocks;
  void (*wait)();
  void (*exit)();
  /// Replaces `value` with that of another `lane`. All of the warp must call it from one `line`.
  void (*shuffle)(void* value, unsigned bytes, unsigned lane, int line);
};
