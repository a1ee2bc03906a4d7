#include "zoo/ops/core/dedupe.h"

namespace zoo {

void Deduper::Add(const Lists& lists, const int64_t* ids, const int64_t* salts,
                  const int32_t* repeats, int32_t* index) {
  constexpr int64_t kLookAhead = 16;
  lists.Checked();
  for (int64_t feature = 0; feature < lists.features; ++feature, ++feature_) {
    const int32_t* offsets = lists.of(feature);
    const int32_t last = offsets[lists.rows] - 1;
    for (int64_t row = 0; row < lists.rows; ++row) {
      for (int32_t i = offsets[row], end = offsets[row + 1]; i < end; ++i) {
        index_.Prefetch(ids[std::min<int64_t>(i + kLookAhead, last)] ^ salts[feature]);
        const int32_t position = index[i] = index_.Intern(ids[i] ^ salts[feature]);
        if (position == int32_t(counts_.size())) {
          counts_.push_back(0);
          features_.push_back(feature_);
        }
        counts_[position] = static_cast<uint32_t>(counts_[position]) + repeats[row];
      }
    }
  }
}

}  // namespace zoo
