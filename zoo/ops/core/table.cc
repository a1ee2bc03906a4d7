#include "zoo/ops/core/table.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "zoo/ops/core/shares.h"
#include "zoo/ops/core/simd.h"

namespace zoo {
namespace {

constexpr int kMaxWidth = 1 << 16;
constexpr int64_t kLookAhead = 8;
constexpr int64_t kKeysAtOnce = 2048;  // Their rows stay in the CPU's cache.
constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;

}  // namespace

RowLayout::RowLayout(std::vector<RowPart> parts, uint64_t seed, std::vector<int> frozen)
    : parts_(std::move(parts)),
      starts_{kHeaderWords},
      seed_(Mix(seed + kGoldenRatio)),
      frozen_(std::move(frozen)) {
  for (const RowPart& part : parts_) {
    Require(part.width > 0 && part.width <= kMaxWidth, "a row cannot be ", part.width, " wide");
    starts_.push_back(words() + part.width * (1 + part.optimizer.slots()));
  }
}

void RowLayout::Initialize(int64_t key, int part, float* weights) const {
  const uint64_t stream = Mix(key ^ seed_) + uint64_t(part) * kMaxWidth * kGoldenRatio;
  const float scale = parts_[part].init_scale * 0x1p-31f;
  for (int i = 0, width = parts_[part].width; i < width; ++i) {
    weights[i] = scale * static_cast<int32_t>(Mix(stream + i * kGoldenRatio));
  }
}

Table::Table(RowLayout layout, std::vector<std::unique_ptr<Store>> stores,
             std::unique_ptr<Admission> admission)
    : layout_(std::move(layout)), partitions_(stores.size()), admission_(std::move(admission)) {
  Require(!stores.empty(), "a table needs a partition");
  for (size_t i = 0; i < stores.size(); ++i) partitions_[i].store = std::move(stores[i]);
}

void Table::WithStore(int partition, const std::function<void(Store&)>& use) {
  Require(partition >= 0 && partition < partitions(), "there is no partition ", partition);
  std::lock_guard<std::mutex> hold(partitions_[partition].lock);
  use(*partitions_[partition].store);
}

void Table::ForEachShare(Span<const int64_t> keys, const ParallelFor& parallel,
                         const ShareTask& task) {
  const Shares shares(keys, partitions());
  parallel(partitions(), [&](int64_t partition) {
    const int64_t end = shares.starts[partition + 1];
    for (int64_t start = shares.starts[partition]; start < end; start += kKeysAtOnce) {
      const Span<const int64_t> share(&shares.keys[start], std::min(kKeysAtOnce, end - start));
      WithStore(partition,
                [&](Store& store) { task(partition, store, share, &shares.positions[start]); });
    }
  });
}

void Table::Pull(Span<const int64_t> keys, bool training, const std::vector<float*>& parts,
                 const ParallelFor& parallel, int64_t stride) {
  ForEachShare(keys, parallel, [&](int, Store& store, auto share, const int32_t* positions) {
    std::vector<const float*> rows(share.size());
    store.Find(share, rows.data());
    simd::Widest([&](auto) {
      const int64_t size = share.size(), last = parts.size() - 1;
      for (int64_t i = 0; i < size; ++i) {
        const int64_t ahead = std::min(i + kLookAhead, size - 1);
        for (int64_t part = 0; part <= last; ++part) {
          const int64_t width = layout_.parts()[part].width, step = stride ? stride : width;
          Prefetch(rows[ahead] + layout_.start(part), width);
          Prefetch(parts[part] + positions[ahead] * step, width);
          float* weights = parts[part] + positions[i] * step;
          if (training && IsBlank(rows[i])) {
            layout_.Initialize(share[i], part, weights);
          } else {
            CopyFloats(rows[i] + layout_.start(part), width, weights);
          }
        }
      }
    });
  });
}

double Table::Push(const Gradients& gradients, const ParallelFor& parallel) {
  Require(gradients.step > 0, "steps count from 1, not from ", gradients.step);
  std::vector<double> moved(partitions());
  std::vector<float> rates;
  for (const RowPart& part : layout_.parts())
    rates.push_back(part.optimizer.RateAt(gradients.learning_rates[rates.size()], gradients.step));
  const auto push = [&](int partition, Store& store, auto share, const int32_t* positions) {
    Selection admitted;
    if (admission_) {
      admitted = admission_->Select(store, share, positions, gradients.vocabularies,
                                    gradients.counts, gradients.step);
      share = admitted.keys, positions = admitted.positions.data();
    }
    std::vector<float*> rows(share.size());
    store.Open(share, rows.data());
    simd::Widest([&](auto) {
      float distance = 0;
      for (int64_t i = 0, size = share.size(); i < size; ++i) {
        const int64_t at = positions[i], ahead = std::min(i + kLookAhead, size - 1);
        const int32_t vocabulary = gradients.vocabularies[at], uses = gradients.counts[at];
        const float count = HeaderOf(rows[i]).count + std::max<float>(uses, 1);
        const bool is_new = IsBlank(rows[i]);
        Prefetch(rows[ahead], layout_.words());
        for (size_t index = 0; index < rates.size(); ++index) {
          const RowPart& part = layout_.parts()[index];
          const float* of_part = gradients.parts[index];
          Prefetch(of_part + int64_t{positions[ahead]} * part.width, part.width);
          float* weights = rows[i] + layout_.start(index);
          if (is_new) layout_.Initialize(share[i], index, weights);
          if (layout_.IsFrozen(vocabulary, index)) continue;
          const float before = weights[0];
          const auto apply = [&](int width) {
            part.optimizer.Apply(weights, of_part + at * width, width, rates[index], count);
          };
          part.width == 16 ? apply(16) : part.width == 1 ? apply(1) : apply(part.width);
          distance += std::abs(weights[0] - before);
        }
        CountUse(rows[i], vocabulary, uses, gradients.step);
      }
      moved[partition] += distance;
    });
  };
  ForEachShare(gradients.keys, parallel, push);
  return std::accumulate(moved.begin(), moved.end(), 0.0);
}

double Table::PushWeights(const Uses& uses, const std::vector<float*>& parts,
                          const ParallelFor& parallel, int64_t stride) {
  std::vector<double> moved(partitions());
  const auto push = [&](int partition, Store& store, auto share, const int32_t* positions) {
    float* rows[kKeysAtOnce];
    store.Open(share, rows);
    float distance = 0;
    for (int64_t i = 0; i < share.size(); ++i) {
      const int64_t at = positions[i], ahead = std::min(i + 2, share.size() - 1);
      Prefetch(rows[ahead], layout_.words());
      Prefetch(parts[0] + positions[ahead] * stride, stride);
      for (size_t part = 0; part < parts.size(); ++part) {
        float* weights = rows[i] + layout_.start(part);
        distance += std::abs(parts[part][at * stride] - weights[0]);
        CopyFloats(parts[part] + at * stride, layout_.parts()[part].width, weights);
      }
      CountUse(rows[i], uses.vocabularies[at], uses.counts[at], uses.step);
    }
    moved[partition] += distance;
  };
  ForEachShare(uses.keys, parallel, push);
  return std::accumulate(moved.begin(), moved.end(), 0.0);
}

void Table::PullState(Span<const int64_t> keys, float* state, uint32_t* counts,
                      const ParallelFor& parallel) {
  const int64_t words = layout_.state_words();
  ForEachShare(keys, parallel, [&](int, Store& store, auto share, const int32_t* positions) {
    const float* rows[kKeysAtOnce];
    store.Find(share, rows);
    for (int64_t i = 0; i < share.size(); ++i) {
      float* own = state + positions[i] * words;
      CopyFloats(rows[i] + kHeaderWords, words, own);
      counts[positions[i]] = HeaderOf(rows[i]).count;
      for (size_t part = 0; part < layout_.parts().size(); ++part) {
        if (layout_.parts()[part].init_scale == 0 || !IsBlank(rows[i])) continue;
        layout_.Initialize(share[i], part, own + layout_.start(part) - kHeaderWords);
      }
    }
  });
}

void Table::PushState(const Uses& uses, const float* state, const ParallelFor& parallel) {
  const int64_t words = layout_.state_words();
  ForEachShare(uses.keys, parallel, [&](int, Store& store, auto share, const int32_t* positions) {
    float* rows[kKeysAtOnce];
    store.Open(share, rows);
    for (int64_t i = 0; i < share.size(); ++i) {
      const int64_t at = positions[i];
      CopyFloats(state + at * words, words, rows[i] + kHeaderWords);
      CountUse(rows[i], uses.vocabularies[at], uses.counts[at], uses.step);
    }
  });
}

void Table::Update(const Uses& uses, const ParallelFor& parallel,
                   const std::function<void(float*, int64_t)>& change) {
  ForEachShare(uses.keys, parallel, [&](int, Store& store, auto share, const int32_t* positions) {
    Selection admitted;
    if (admission_) {
      admitted =
          admission_->Select(store, share, positions, uses.vocabularies, uses.counts, uses.step);
      share = admitted.keys, positions = admitted.positions.data();
    }
    float* rows[kKeysAtOnce];
    store.Open(share, rows);
    for (int64_t i = 0; i < share.size(); ++i) {
      const int64_t at = positions[i];
      for (size_t part = 0; IsBlank(rows[i]) && part < layout_.parts().size(); ++part) {
        layout_.Initialize(share[i], part, rows[i] + layout_.start(part));
      }
      change(rows[i], at);
      CountUse(rows[i], uses.vocabularies[at], uses.counts[at], uses.step);
    }
  });
}

void Table::ReplaceStores(const std::function<std::unique_ptr<Store>()>& make) {
  const Locked locked = Lock();
  for (Partition& partition : partitions_) partition.store = make();
}

Table::Locked Table::Lock() {
  Locked locked;
  for (Partition& partition : partitions_) {
    locked.locks.emplace_back(partition.lock);
    locked.stores.push_back(partition.store.get());
  }
  return locked;
}

void Table::Has(Span<const int64_t> keys, bool* found, const ParallelFor& parallel) {
  ForEachShare(keys, parallel, [&](int, Store& store, auto share, const int32_t* positions) {
    const float* rows[kKeysAtOnce];
    store.Find(share, rows);
    for (int64_t i = 0; i < share.size(); ++i) found[positions[i]] = !IsBlank(rows[i]);
  });
}

void Table::Erase(Span<const int64_t> keys, const ParallelFor& parallel) {
  ForEachShare(keys, parallel, [](int, Store& store, auto share, auto) { store.Erase(share); });
}

void Table::Write(Span<const int64_t> keys, const float* rows, const ParallelFor& parallel) {
  const int64_t words = layout_.words();
  for (int64_t i = 0; i < keys.size(); ++i) {
    Require(!IsBlank(rows + i * words), "the row of key ", keys[i], " has no count");
  }
  ForEachShare(keys, parallel, [&](int, Store& store, auto share, const int32_t* positions) {
    std::vector<float*> stored(share.size());
    store.Open(share, stored.data());
    for (int64_t i = 0; i < share.size(); ++i) {
      std::memcpy(stored[i], rows + positions[i] * words, words * sizeof(float));
    }
  });
}

}  // namespace zoo
