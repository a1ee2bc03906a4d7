#include "zoo/ops/core/best_products.h"

#include <limits>

#include "zoo/ops/core/simd.h"

namespace zoo {
namespace {

constexpr int64_t kUsersPerTile = 64, kItemsPerTile = 96;
constexpr float kNone = -std::numeric_limits<float>::infinity();

// One user's best items so far. It sorts them only when there are twice too many.
class Leaders {
 public:
  Leaders(const int32_t* barred, const int32_t* end, int64_t top)
      : barred_(barred, end), top_(top) {
    std::sort(barred_.begin(), barred_.end());
  }

  // `least` becomes the score that a later item must beat.
  __attribute__((noinline)) void Offer(float score, int32_t place, float& least) {
    if (std::binary_search(barred_.begin(), barred_.end(), place)) return;
    found_.push_back({-score, place});
    if (int64_t(found_.size()) < 2 * top_) return;
    std::nth_element(found_.begin(), found_.begin() + top_ - 1, found_.end());
    found_.resize(top_);
    least = -found_.back().first;
  }

  void Write(int32_t* places, float* scores) {
    std::sort(found_.begin(), found_.end());
    found_.resize(top_, {-kNone, -1});
    for (const auto& [negated, place] : found_) *scores++ = -negated, *places++ = place;
  }

 private:
  std::vector<int32_t> barred_;
  int64_t top_;
  std::vector<std::pair<float, int32_t>> found_;
};

// `across` has the users' queries as `columns` columns, for each interest.
template <int kWide>
void Search(const BestProducts& in, const std::vector<simd::Buffer>& across, int64_t columns,
            std::vector<Leaders>& leaders) {
  simd::Buffer scores(kItemsPerTile * columns), others(scores.size()), least(columns, kNone);
  const int64_t users = leaders.size();
  for (int64_t first = 0; first < in.allowed.size(); first += kItemsPerTile) {
    const int64_t rows = std::min(kItemsPerTile, in.allowed.size() - first);
    for (int64_t interest = 0; interest < in.interests; ++interest) {
      float* to = interest ? others.data() : scores.data();
      simd::Product{{&in.items[first * in.dim], in.dim, 1},
                    across[interest].data(),
                    to,
                    rows,
                    in.dim,
                    columns}
          .Run<kWide>();
      for (int64_t i = 0; interest && i < rows * columns; ++i)
        scores[i] = std::max(scores[i], to[i]);
    }
    for (int64_t row = 0; row < rows; ++row) {
      const float* own = &scores[row * columns];
      int better = 0;
      for (int64_t user = 0; user < users; ++user) better += own[user] > least[user];
      for (int64_t user = 0; better && in.allowed[first + row]; ++user) {
        if (own[user] > least[user])
          leaders[user].Offer(own[user], first + row, least[user]), --better;
      }
    }
  }
}

}  // namespace

void BestProducts::Run(int32_t* places, float* scores, const ParallelFor& parallel) const {
  Require(dim > 0 && interests > 0 && queries.size() == users.rows * interests * dim &&
              items.size() == allowed.size() * dim,
          "the queries, the items and their lists do not fit together");
  Require(allowed.size() < (int64_t{1} << 31), "there are 2^31 items or more");
  const int32_t* offsets = users.Checked().offsets.data();
  parallel(top > 0 ? CeilDiv(users.rows, kUsersPerTile) : 0, [&](int64_t tile) {
    const int64_t first = tile * kUsersPerTile, count = std::min(kUsersPerTile, users.rows - first);
    std::vector<Leaders> leaders;
    std::vector<int32_t> rows;
    for (int64_t user = first; user < first + count; ++user) {
      leaders.emplace_back(barred.data() + offsets[user], barred.data() + offsets[user + 1], top);
      rows.push_back((user - first) * interests);
    }
    std::vector<simd::Buffer> across;
    for (int64_t interest = 0; interest < interests; ++interest) {
      const float* own = &queries[(first * interests + interest) * dim];
      across.push_back(simd::PaddedTranspose(own, dim, count, rows.data()));
    }
    simd::Widest([&](auto lanes) { Search<lanes>(*this, across, simd::Padded(count), leaders); });
    for (int64_t i = 0; i < count; ++i)
      leaders[i].Write(places + (first + i) * top, scores + (first + i) * top);
  });
}

}  // namespace zoo
