// Key -> packed row, in hash partitions that each have a lock and a store.
#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "zoo/ops/core/admission.h"
#include "zoo/ops/core/optimizer.h"
#include "zoo/ops/core/store.h"

namespace zoo {

// A stretch of weights with its own optimizer, such as an embedding or a wide weight.
struct RowPart {
  int width;
  float init_scale;  // New weights are uniform within +-init_scale.
  RowOptimizer optimizer;
};

class RowLayout {
 public:
  // In the rows of the `frozen` vocabularies, a push leaves the first part as it is.
  RowLayout(std::vector<RowPart> parts, uint64_t seed, std::vector<int> frozen = {});

  const std::vector<RowPart>& parts() const { return parts_; }
  // Where a part starts, and the length of a row, in 4-byte words.
  int start(int part) const { return starts_[part]; }
  int words() const { return starts_.back(); }
  int state_words() const { return words() - start(0); }  // All but the header.

  // A part's first weights: a pure function of the seed and the key.
  void Initialize(int64_t key, int part, float* weights) const;

  bool IsFrozen(int vocabulary, int part) const {
    return part == 0 && std::find(frozen_.begin(), frozen_.end(), vocabulary) != frozen_.end();
  }

 private:
  std::vector<RowPart> parts_;
  std::vector<int> starts_;
  uint64_t seed_;
  std::vector<int> frozen_;
};

// What a push records in the rows' headers.
struct Uses {
  Span<const int64_t> keys;  // Distinct.
  const int32_t* vocabularies;
  const int32_t* counts;
  int64_t step;  // From 1.
};

struct Gradients : Uses {
  std::vector<const float*> parts;  // Each [keys, width].
  const float* learning_rates;      // One per part.
};

class Table {
 public:
  // Without an `admission`, every key gets a row.
  Table(RowLayout layout, std::vector<std::unique_ptr<Store>> stores,
        std::unique_ptr<Admission> admission = nullptr);

  const RowLayout& layout() const { return layout_; }
  Admission* admission() const { return admission_.get(); }
  int partitions() const { return partitions_.size(); }

  // Copies each key's weights into `parts`, and never inserts. An absent key reads as the
  // weights that it would start with in training, and as zeros otherwise. One key's weights
  // lie `stride` floats after the last one's; 0 stands for the part's width.
  void Pull(Span<const int64_t> keys, bool training, const std::vector<float*>& parts,
            const ParallelFor& parallel, int64_t stride = 0);
  // Runs the optimizers, making rows for the keys admitted. As a sign of life, returns how far the
  // first weight of each part moved, summed over the rows.
  double Push(const Gradients& gradients, const ParallelFor& parallel);
  // Stores weights that were pulled and changed, and returns the movement as Push does.
  double PushWeights(const Uses& uses, const std::vector<float*>& parts,
                     const ParallelFor& parallel, int64_t stride);
  // `state` is [keys, state_words]: the weights with their optimizers' state. An absent key reads
  // as its row would start.
  void PullState(Span<const int64_t> keys, float* state, uint32_t* counts,
                 const ParallelFor& parallel);
  void PushState(const Uses& uses, const float* state, const ParallelFor& parallel);
  // Has `change` alter the row of each key admitted, given its place among the keys, and then
  // counts the use.
  void Update(const Uses& uses, const ParallelFor& parallel,
              const std::function<void(float* row, int64_t at)>& change);
  void Has(Span<const int64_t> keys, bool* found, const ParallelFor& parallel);
  void Erase(Span<const int64_t> keys, const ParallelFor& parallel);
  // Stores whole rows, as a checkpoint holds them.
  void Write(Span<const int64_t> keys, const float* rows, const ParallelFor& parallel);

  void ReplaceStores(const std::function<std::unique_ptr<Store>()>& make);
  void WithStore(int partition, const std::function<void(Store&)>& use);

  // Every store, for as long as this lives.
  struct Locked {
    std::vector<std::unique_lock<std::mutex>> locks;
    std::vector<Store*> stores;
  };
  Locked Lock();

 private:
  struct Partition {
    std::mutex lock;
    std::unique_ptr<Store> store;
  };
  // Gets a locked store, its share of the keys, and where those stood among all the keys.
  using ShareTask = std::function<void(int, Store&, Span<const int64_t>, const int32_t*)>;

  void ForEachShare(Span<const int64_t> keys, const ParallelFor& parallel, const ShareTask& task);

  RowLayout layout_;
  std::vector<Partition> partitions_;
  std::unique_ptr<Admission> admission_;
};

}  // namespace zoo
