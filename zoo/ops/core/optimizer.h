// The update rules that run at the table. Each matches the Keras optimizer of the same name.
#pragma once

#include <cmath>
#include <string>

#include "zoo/ops/core/base.h"

namespace zoo {

struct RowOptimizer {
  enum Rule { kSgd, kMomentum, kAdagrad, kRmsProp, kAdam, kFtrl };
  static constexpr int kNumSettings = 7;

  // `settings` holds the fields below, in their order.
  static RowOptimizer Named(const std::string& name, const float* settings) {
    const char* names[] = {"sgd", "momentum", "adagrad", "rmsprop", "adam", "ftrl"};
    int rule = 0;
    while (rule <= kFtrl && name != names[rule]) ++rule;
    Require(rule <= kFtrl, "unknown optimizer ", name);
    return {Rule(rule),  settings[0], settings[1], settings[2],
            settings[3], settings[4], settings[5], settings[6]};
  }

  // Floats of state per weight. All state starts at zero.
  int slots() const { return rule == kSgd ? 0 : rule >= kAdam ? 2 : 1; }

  // The rate to pass to Apply at a step, counting from 1.
  float RateAt(float learning_rate, int64_t step) const {
    if (rule != kAdam) return learning_rate;
    return learning_rate * std::sqrt(1 - std::pow(double{decay}, step)) /
           (1 - std::pow(double{momentum}, step));
  }

  // Updates `width` weights, whose state follows them in memory, one slot after the other.
  // `count` is how many samples have held the row's key so far.
  void Apply(float* weights, const float* gradient, int width, float rate, float count) const {
    RowOptimizer own = *this;
    if (rare_l2 != 0) own.l2 += rare_l2 / count;
    own.Apply(weights, weights + width, weights + slots() * width, gradient, width, rate);
  }

  // The same, with the weights and each slot in arrays of their own.
  void Apply(float* __restrict w, float* __restrict first, float* __restrict second,
             const float* __restrict gradient, int width, float rate) const {
    const RowOptimizer o = *this;  // A local copy cannot alias the rows, so the loops vectorise.
    const auto each = [&](auto update) {
      for (int i = 0; i < width; ++i) update(i, gradient[i] + o.l2 * w[i]);
    };
    switch (rule) {
      case kSgd:
        return each([&](int i, float g) { w[i] -= rate * g; });
      case kMomentum:
        return each([&](int i, float g) { w[i] += first[i] = o.momentum * first[i] - rate * g; });
      case kAdagrad:
        return each([&](int i, float g) {
          first[i] += g * g;
          w[i] -= rate * g / std::sqrt(first[i] + o.initial_accumulator + o.epsilon);
        });
      case kRmsProp:
        return each([&](int i, float g) {
          first[i] = o.decay * first[i] + (1 - o.decay) * g * g;
          w[i] -= rate * g / std::sqrt(first[i] + o.epsilon);
        });
      case kAdam:
        return each([&](int i, float g) {
          first[i] += (g - first[i]) * (1 - o.momentum);
          second[i] += (g * g - second[i]) * (1 - o.decay);
          w[i] -= rate * first[i] / (std::sqrt(second[i]) + o.epsilon);
        });
      case kFtrl:
        if (rate == 0) return;  // A warm-up may start there, and FTRL divides by the rate.
        for (int i = 0; i < width; ++i) {
          o.StepFtrl(w[i], first[i], second[i], gradient[i], gradient[i] * gradient[i], rate);
        }
    }
  }

  void StepFtrl(float& w, float& squares, float& z, float gradient, float square,
                float rate) const {
    const float before = std::sqrt(squares + initial_accumulator);
    squares += square;
    const float after = std::sqrt(squares + initial_accumulator);
    const float sum = z += gradient - (after - before) / rate * w;
    w = std::abs(sum) <= l1 ? 0 : (std::copysign(l1, sum) - sum) / (after / rate + l2);
  }

  Rule rule;
  float momentum;  // Adam's beta_1 too.
  float decay;     // RMSProp's rho, Adam's beta_2.
  float epsilon, initial_accumulator, l1, l2;
  float rare_l2;  // Mini-batch-aware: divided by the count.
};

}  // namespace zoo
