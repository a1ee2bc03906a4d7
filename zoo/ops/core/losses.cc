#include "zoo/ops/core/losses.h"

#include <algorithm>
#include <tuple>

namespace zoo {

GroupLoss::GroupLoss(const std::string& name)
    : kind_(name == "logistic"  ? kLogistic
            : name == "ranknet" ? kRankNet
                                : kLambdaRank) {
  Require(kind_ != kLambdaRank || name == "lambdarank", "unknown loss ", name);
}

float GroupLoss::Discount(size_t place) {
  while (discounts_.size() <= place) discounts_.push_back(1 / std::log2(discounts_.size() + 2.0));
  return discounts_[place];
}

double GroupLoss::Pairwise(Span<const float> scores, const float* grades, const float* weights,
                           float* slopes) {
  auto& all = documents_;
  all.clear();
  for (int32_t i = 0; i < scores.size(); ++i) {
    // NaN has no place in an order. The caller sees the loss, and stops.
    if (std::isnan(scores[i] + grades[i])) return std::fill_n(slopes, scores.size(), 0.f), NAN;
    all.push_back({i, grades[i], scores[i], std::sqrt(weights[i]), std::exp2(grades[i]) - 1});
  }
  const auto sort_by = [&](float Document::* key) {
    std::sort(all.begin(), all.end(), [&](const Document& a, const Document& b) {
      return std::tie(b.*key, a.sample) < std::tie(a.*key, b.sample);
    });
  };
  if (kind_ == kLambdaRank) {
    sort_by(&Document::score);
    for (size_t place = 0; place < all.size(); ++place) all[place].discount = Discount(place);
  }
  sort_by(&Document::grade);
  float ideal = 0;
  for (size_t place = 0; place < all.size(); ++place) ideal += all[place].gain * Discount(place);

  double total = 0;
  auto first_worse = all.begin();
  for (Document& better : all) {
    while (first_worse != all.end() && first_worse->grade >= better.grade) ++first_worse;
    for (auto worse = first_worse; worse != all.end(); ++worse) {
      float stake = better.root_weight * worse->root_weight;
      if (kind_ == kLambdaRank && ideal > 0) {  // What swapping the two would do to NDCG.
        stake *= (better.gain - worse->gain) * std::abs(better.discount - worse->discount) / ideal;
      }
      const LogLoss<float> loss(better.score - worse->score, 1);
      total += stake * loss.value;
      better.slope += stake * loss.slope;
      worse->slope -= stake * loss.slope;
    }
  }
  for (const Document& document : all) slopes[document.sample] = document.slope;
  return total;
}

}  // namespace zoo
