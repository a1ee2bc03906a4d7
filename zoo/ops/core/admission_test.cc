#include "zoo/ops/core/admission.h"

#include <gmock/gmock.h>

#include <numeric>

#include "zoo/ops/core/flat_store.h"

namespace zoo {
namespace {

using testing::ElementsAre;

std::vector<int32_t> Admitted(Admission& admission, const std::vector<int64_t>& keys,
                              int32_t vocabulary) {
  FlatStore store(kHeaderWords + 1);
  std::vector<int32_t> positions(keys.size()), vocabularies(keys.size(), vocabulary);
  std::iota(positions.begin(), positions.end(), 0);
  return admission.Select(store, keys, positions.data(), vocabularies.data(), nullptr, 1).positions;
}

TEST(Admission, AdmitsFromTheThirdUseOn) {
  Admission admission({{3, 1}, {1, 1}}, 4096, 1, 0);
  EXPECT_THAT(Admitted(admission, {7, 8, 7, 7, 8, 7}, 0), ElementsAre(3, 5));
  EXPECT_THAT(Admitted(admission, {9, 8}, 0), ElementsAre(1));
  EXPECT_THAT(Admitted(admission, {5}, 1), ElementsAre(0));
  EXPECT_EQ(admission.tallies()[0].admitted, 2);
  EXPECT_EQ(admission.tallies()[0].refused_uses, 5);
}

TEST(Admission, RefusesWhatItCannotCount) {
  EXPECT_THROW(Admission({{2, 1}}, 0, 1, 0), Error);
  EXPECT_THROW(Admission({{2, 1}}, 64, 2, 0), Error);
  Admission admission({{1, 1}}, 0, 1, 0);
  EXPECT_THROW(Admitted(admission, {1}, 1), Error);
}

}  // namespace
}  // namespace zoo
