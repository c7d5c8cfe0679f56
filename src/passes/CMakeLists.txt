target_sources(plait_objects PRIVATE
  alias_concats.cpp
  choose_layouts.cpp
  fold_batch_norm.cpp
  fold_constants.cpp
  fuse_elementwise.cpp
  fuse_epilogues.cpp
  passes.cpp
  plan_memory.cpp
  promote_state.cpp
  remove_copies.cpp
  remove_dead_code.cpp
  rewrite.cpp)
