// The threads that help with a hot loop.
#pragma once

#include "zoo/ops/core/base.h"

namespace zoo {

// A ParallelFor on this thread and up to `threads` - 1 helpers, which the whole process shares.
//
// A step is a dozen short loops, and waking a thread can take as long as one of them. So a helper
// stays awake for a moment after its work, while it gives way to any other thread. The caller waits
// for tasks, not for helpers, so busy ones cannot hold it up.
void RunInTeam(int threads, int64_t count, const Task& task);

}  // namespace zoo
