#pragma once

namespace poplar {

/// All tiles meet after every step, so these mean the same.
enum class SyncType { NONE, INTERNAL, EXTERNAL, GLOBAL };

}  // namespace poplar
