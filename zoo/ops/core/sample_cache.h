// The samples of a full-batch solver: ids mapped to dense indices once, and passes over them.
#pragma once

#include <string>
#include <vector>

#include "zoo/ops/core/flat_store.h"
#include "zoo/ops/core/linear_samples.h"
#include "zoo/ops/core/scratch_file.h"

namespace zoo {

// What each dense index stands for.
struct Unknowns {
  std::vector<int64_t> keys;
  std::vector<int32_t> vocabularies, counts;
  std::vector<float> squares;  // The weighted sum of its squared values.
  std::vector<float> reaches;  // Two for each: how far its gradient can go above 0, and below.
};

// Add every batch, Seal, and then run any number of passes.
class SampleCache {
 public:
  explicit SampleCache(const std::string& folder);

  void Add(const LinearSamples& samples);

  // Numbers the keys, the frequent ones first. It drops those whose gradient cannot exceed `l1`,
  // and whose weight is therefore 0 at the optimum, unless they are among the `unpenalised`.
  Unknowns Seal(float l1, Span<const int64_t> unpenalised, bool with_reaches = false);

  // Returns the summed log loss, and writes its gradient. Each lane sums a share of the samples.
  double Pass(Span<const float> weights, float* gradient, int lanes, const ParallelFor& parallel);

  int64_t distinct_keys() const { return tallies_.size(); }

 private:
  // In the file: row_of (if shared), offsets, index, values (if valued).
  struct Part {
    int64_t rows, terms;
    bool shared, valued;
  };
  // In the file: labels, weights, and then the parts.
  struct Chunk {
    int64_t start, words, samples;
    std::vector<Part> parts;
  };
  struct PartView;

  static std::vector<PartView> Views(const Chunk& chunk, const int32_t* words);
  Part AddPart(const LinearSamples& samples, const LinearPart& part, std::vector<int32_t>& words);
  void Renumber(const std::vector<int32_t>& index_of);
  double PassOver(const Chunk& chunk, const float* weights, double* gradient) const;

  FlatStore tallies_;  // A row's number is the key's index until Seal.
  ScratchFile file_;
  std::vector<Chunk> chunks_;
  int64_t end_ = 0, unknowns_ = -1;
  const int32_t* mapped_ = nullptr;
  Pages weights_;
  std::vector<Pages> sums_;  // By lane; all zeros between passes.
};

}  // namespace zoo
