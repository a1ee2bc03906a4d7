// Log loss, and the pairwise losses of ranking, with their gradients.
#pragma once

#include <cmath>
#include <string>
#include <vector>

#include "zoo/ops/core/base.h"

namespace zoo {

template <class Float>
struct LogLoss {
  LogLoss(Float logit, Float label) {
    const Float small = std::exp(-std::abs(logit));
    value = std::log1p(small) + std::max<Float>(logit, 0) - label * logit;
    slope = (logit >= 0 ? 1 : small) / (1 + small) - label;
  }

  Float value, slope;
};

// The loss of one group of samples. For the log loss, each sample is a group.
class GroupLoss {
 public:
  explicit GroupLoss(const std::string& name);

  // The end of the group that starts at `begin`: a run of one key.
  int64_t End(Span<const int64_t> groups, int64_t begin) const {
    int64_t end = begin + 1;
    while (kind_ != kLogistic && end < groups.size() && groups[end] == groups[begin]) ++end;
    return end;
  }

  // Returns the loss, and writes its slope by each score.
  double operator()(Span<const float> scores, const float* labels, const float* weights,
                    float* slopes) {
    if (kind_ != kLogistic) return Pairwise(scores, labels, weights, slopes);
    const LogLoss<float> loss(scores[0], labels[0]);
    slopes[0] = weights[0] * loss.slope;
    return weights[0] * loss.value;
  }

 private:
  enum Kind { kLogistic, kRankNet, kLambdaRank };
  struct Document {
    int32_t sample;
    float grade, score, root_weight, gain, discount, slope;
  };

  double Pairwise(Span<const float> scores, const float* grades, const float* weights,
                  float* slopes);
  float Discount(size_t place);

  Kind kind_;
  std::vector<Document> documents_;
  std::vector<float> discounts_;
};

}  // namespace zoo
