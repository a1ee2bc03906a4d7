#include "zoo/ops/core/team.h"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <memory>
#include <mutex>
#include <system_error>
#include <thread>
#include <vector>

namespace zoo {
namespace {

using Clock = std::chrono::steady_clock;
constexpr std::chrono::microseconds kPatience(2500);  // Longer than Python takes between steps.
constexpr std::chrono::microseconds kQuiet(1000);  // Longer than a step leaves between its loops.
constexpr std::chrono::milliseconds kLongestDelay(20);  // Of spare work, however busy the team.
constexpr int kLongWaits = 3;  // After so many in a row, as on a quiet server, spinning is waste.

// Returns whether `is_over` came true in time.
template <class IsOver>
bool Spin(const IsOver& is_over) {
  for (const auto end = Clock::now() + kPatience; !is_over(); std::this_thread::yield()) {
    if (Clock::now() >= end) return false;
  }
  return true;
}

class Job {
 public:
  Job(int64_t count, const Task& task, int seats, bool is_urgent)
      : seats(seats), is_urgent(is_urgent), count_(count), task_(task) {}

  bool HasTasks() const { return next_ < count_; }
  bool IsOpen() const { return seats > 0 && HasTasks(); }

  // Of spare work it does one task, so that the thread can look for something more urgent.
  void Work() {
    int64_t done = 0;
    for (int64_t i; (is_urgent || done == 0) && (i = next_++) < count_; ++done) {
      try {
        task_(i);
      } catch (...) {
        const std::lock_guard<std::mutex> hold(lock_);
        if (!error_ || i < failed_) error_ = std::current_exception(), failed_ = i;
      }
    }
    if (done == 0 || (finished_ += done) < count_) return;
    const std::lock_guard<std::mutex> hold(lock_);
    all_finished_.notify_one();
  }

  void SleepUntil(Clock::time_point end) {
    std::unique_lock<std::mutex> hold(lock_);
    all_finished_.wait_until(hold, end, [&] { return finished_ == count_; });
  }

  void Wait() {
    const auto is_over = [&] { return finished_ == count_; };
    if (!is_urgent || !Spin(is_over)) {
      std::unique_lock<std::mutex> hold(lock_);
      all_finished_.wait(hold, is_over);
    }
    if (error_) std::rethrow_exception(std::exchange(error_, nullptr));
  }

  int seats;  // For more helpers. The Team's lock guards it.
  const bool is_urgent;

 private:
  const int64_t count_;
  const Task& task_;
  std::atomic<int64_t> next_{0}, finished_{0};
  std::mutex lock_;
  std::condition_variable all_finished_;
  int64_t failed_ = 0;
  std::exception_ptr error_;
};

class Team {
 public:
  void Run(int threads, int64_t count, const Task& task, bool is_urgent) {
    const int seats = std::min<int64_t>(count - is_urgent, threads - 1);
    const auto job = std::make_shared<Job>(count, task, seats, is_urgent);
    std::unique_lock<std::mutex> hold(lock_);
    Hire(threads);  // One more than a job can use, so that a reader's long job leaves one over.
    jobs_.insert(is_urgent ? jobs_.begin() : jobs_.end(), job);
    // Those in a spare task will soon be here, and spare work wakes no one during a loop.
    const int missing = is_urgent ? seats - spinning_ - sparing_ : urgent_ ? 0 : seats - spinning_;
    urgent_ += is_urgent;
    hold.unlock();
    ++posted_;
    for (int i = 0; i < missing; ++i) wake_.notify_one();
    is_urgent ? job->Work() : WorkWhenQuiet(*job);
    hold.lock();
    jobs_.erase(std::find(jobs_.begin(), jobs_.end(), job));
    if (is_urgent) --urgent_, last_urgent_ = Clock::now();
    hold.unlock();
    job->Wait();
  }

 private:
  void WorkWhenQuiet(Job& job) {
    for (const auto due = Clock::now() + kLongestDelay; job.HasTasks();) {
      const auto from = std::min(QuietFrom(), due);
      Clock::now() >= from ? job.Work() : job.SleepUntil(from);
    }
  }

  Clock::time_point QuietFrom() {
    const std::lock_guard<std::mutex> hold(lock_);
    return (urgent_ ? Clock::now() : last_urgent_) + kQuiet;
  }

  void Hire(int wanted) {
    try {
      for (; helpers_ < wanted; ++helpers_) std::thread([this] { Help(); }).detach();
    } catch (const std::system_error&) {  // The process is at a limit. Fewer are only slower.
    }
  }

  void Help() {
    pthread_setname_np(pthread_self(), "zoo_helper");
    std::shared_ptr<Job> job;
    for (int long_waits = 0;;) {
      const auto start = Clock::now();
      job = Next(job.get(), long_waits < kLongWaits);
      long_waits = Clock::now() - start < kPatience ? 0 : std::min(long_waits + 1, kLongWaits);
      job->Work();
    }
  }

  std::shared_ptr<Job> Next(Job* last, bool is_patient) {
    std::unique_lock<std::mutex> hold(lock_);
    if (last) --working_;
    if (last && !last->is_urgent) ++last->seats, --sparing_;
    for (;;) {
      for (const auto& job : jobs_) {
        if (!job->IsOpen() || !(job->is_urgent || working_ + 1 < helpers_)) continue;
        --job->seats, ++working_, sparing_ += !job->is_urgent;
        return job;
      }
      if (!is_patient || spinning_ + 1 >= helpers_) {
        wake_.wait(hold);
        continue;
      }
      const int64_t seen = posted_;
      ++spinning_;
      hold.unlock();
      is_patient = Spin([&] { return posted_ != seen; });
      while (!hold.try_lock()) std::this_thread::yield();  // Waiting for it would be a sleep too.
      --spinning_;
    }
  }

  std::mutex lock_;
  std::condition_variable wake_;
  std::vector<std::shared_ptr<Job>> jobs_;  // The urgent ones first.
  int helpers_ = 0, spinning_ = 0;
  int working_ = 0, sparing_ = 0;  // Helpers in any task, and in one of spare time.
  int urgent_ = 0;                 // Jobs.
  Clock::time_point last_urgent_;  // When one of them ended.
  alignas(64) std::atomic<int64_t> posted_{0};
};

Team& TheTeam() {
  static Team& team = *new Team;  // Its threads outlive the statics.
  return team;
}

}  // namespace

void RunInTeam(int threads, int64_t count, const Task& task) {
  if (threads <= 1 || count <= 1) return SerialFor(count, task);
  TheTeam().Run(threads, count, task, true);
}

void RunInSpareTime(int threads, int64_t count, const Task& task) {
  if (threads <= 1 || count <= 1) return SerialFor(count, task);
  TheTeam().Run(threads, count, task, false);
}

}  // namespace zoo
