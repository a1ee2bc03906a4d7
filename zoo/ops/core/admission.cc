#include "zoo/ops/core/admission.h"

#include <cmath>

#include "zoo/ops/core/key_index.h"

namespace zoo {
namespace {

constexpr int kProbes = 4;
constexpr int kMostInUse = 28;  // Of a block's 64 counters. Then 4% of new keys seem to be known.

}  // namespace

Admission::Admission(std::vector<AdmissionRule> rules, int64_t filter_bytes, int partitions,
                     uint64_t seed)
    : rules_(std::move(rules)),
      blocks_(filter_bytes / kBlockBytes),
      seed_(Mix(~seed)),
      tallies_(rules_.size()) {
  Require(blocks_ >= 0 && blocks_ <= UINT32_MAX && blocks_ % partitions == 0,
          "the filter cannot have ", filter_bytes, " bytes");
  for (const AdmissionRule& rule : rules_) {
    Require(rule.count <= (blocks_ ? UINT8_MAX : 1), "cannot count to ", rule.count);
  }
  filter_.Reserve(filter_bytes);
}

// By the same bits as PartitionOf.
uint8_t* Admission::BlockOf(int64_t key) const {
  return filter_.as<uint8_t>() + (uint32_t(Mix(key)) * uint64_t(blocks_) >> 32) * kBlockBytes;
}

bool Admission::Reaches(int64_t key, int64_t uses, int needed) {
  uint8_t *block = BlockOf(key), *counters[kProbes];
  int64_t least = UINT8_MAX;
  for (int i = 0; i < kProbes; ++i) {
    counters[i] = block + (Mix(key) >> (32 + 6 * i)) % kBlockBytes;
    least = std::min<int64_t>(least, *counters[i]);
  }
  if (least + uses >= needed) return true;
  const auto in_use = [&] { return kBlockBytes - std::count(block, block + kBlockBytes, 0); };
  while (least == 0 && in_use() > kMostInUse) {
    for (int i = 0; i < kBlockBytes; ++i) block[i] /= 2;
  }
  // Only the lowest counters rise, which keeps the others' error small.
  for (uint8_t* counter : counters) *counter = std::max<int64_t>(*counter, least + uses);
  return false;
}

Selection Admission::Select(Store& store, Span<const int64_t> keys, const int32_t* positions,
                            const int32_t* vocabularies, const int32_t* uses, int64_t step) {
  std::vector<const float*> rows(keys.size());
  store.Find(keys, rows.data());
  for (int64_t i = 0; blocks_ && i < keys.size(); ++i) {
    if (IsBlank(rows[i])) __builtin_prefetch(BlockOf(keys[i]));
  }
  Selection chosen;
  KeyIndex admitted;
  std::vector<int64_t> refused(rules_.size());
  for (int64_t i = 0; i < keys.size(); ++i) {
    const int64_t key = keys[i], at = positions[i];
    if (IsBlank(rows[i]) && admitted.Find(key) == KeyIndex::kAbsent) {
      const size_t vocabulary = vocabularies[at];
      Require(vocabulary < rules_.size(), "there is no vocabulary ", vocabulary);
      const AdmissionRule rule = rules_[vocabulary];
      const int64_t times = uses ? std::max(uses[at], 1) : 1;
      bool admits = rule.count <= 1 || Reaches(key, times, rule.count);
      if (rule.probability < 1) {
        const double draw = Mix(Mix(Mix(key ^ seed_) + step) + (uses ? 0 : at)) * 0x1p-64;
        admits &= draw >= std::pow(1.0 - rule.probability, times);
      }
      if (!admits) {
        refused[vocabulary] += times;
        continue;
      }
      admitted.Intern(key), ++tallies_[vocabulary].admitted;
    }
    chosen.keys.push_back(key), chosen.positions.push_back(at);
  }
  for (size_t i = 0; i < refused.size(); ++i) {
    if (refused[i]) tallies_[i].refused_uses += refused[i];
  }
  return chosen;
}

}  // namespace zoo
