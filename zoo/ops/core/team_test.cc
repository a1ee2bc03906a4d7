#include "zoo/ops/core/team.h"

#include <gtest/gtest.h>

#include <atomic>
#include <thread>
#include <vector>

namespace zoo {
namespace {

TEST(Team, RunsEachTaskOnceForSeveralCallers) {
  std::vector<std::vector<int>> runs(3, std::vector<int>(40));
  std::vector<std::thread> callers;
  for (std::vector<int>& own : runs) {
    callers.emplace_back([&own] {
      for (int round = 0; round < 200; ++round) RunInTeam(4, 40, [&](int64_t i) { ++own[i]; });
    });
  }
  for (std::thread& caller : callers) caller.join();
  EXPECT_EQ(runs, decltype(runs)(3, std::vector<int>(40, 200)));
}

TEST(Team, RunsEachSpareTaskOnceBesideUrgentOnes) {
  std::vector<int> spare(30), urgent(30);
  std::thread reader([&] {
    for (int round = 0; round < 100; ++round) RunInSpareTime(3, 30, [&](int64_t i) { ++spare[i]; });
  });
  for (int round = 0; round < 100; ++round) RunInTeam(3, 30, [&](int64_t i) { ++urgent[i]; });
  reader.join();
  EXPECT_EQ(spare, std::vector<int>(30, 100));
  EXPECT_EQ(urgent, spare);
}

TEST(Team, FinishesSpareWorkThatAnUrgentJobWaitsFor) {
  std::atomic<int> done{0};
  RunInTeam(2, 2, [&](int64_t task) {
    if (task == 0) std::thread([&] { RunInSpareTime(2, 5, [&](int64_t) { ++done; }); }).join();
  });
  EXPECT_EQ(done, 5);
}

TEST(Team, WakesAHelperThatHasGoneToSleep) {
  for (int round = 0; round < 6; ++round) {
    std::atomic<int> arrived{0};
    RunInTeam(2, 2, [&](int64_t) {
      for (++arrived; arrived < 2;) std::this_thread::yield();  // One thread alone would hang.
    });
    EXPECT_EQ(arrived, 2);
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
}

TEST(Team, RethrowsTheErrorOfTheLowestTask) {
  try {
    RunInTeam(3, 100, [](int64_t i) { Require(i % 10 != 7, "task ", i); });
    FAIL();
  } catch (const Error& error) {
    EXPECT_STREQ(error.what(), "task 7");
  }
}

}  // namespace
}  // namespace zoo
