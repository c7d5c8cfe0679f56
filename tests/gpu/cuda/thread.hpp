#pragma once

/// The thread that is running, as host_kernel.hpp tells it to a kernel.
struct Thread {
  struct {
    unsigned x;
  } number, block, threads, blocks;
  void (*wait)();
  void (*exit)();
};
