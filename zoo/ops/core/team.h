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

// For work that is ahead of its use, such as the next batch. Helpers do it a task at a time when
// RunInTeam has nothing for them, so it fills a step's serial moments and preempts no loop. This
// thread joins in only while the team is quiet, as then the step is likely to be waiting for it.
void RunInSpareTime(int threads, int64_t count, const Task& task);

}  // namespace zoo
