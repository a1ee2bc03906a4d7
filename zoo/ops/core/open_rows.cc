#include "zoo/ops/core/open_rows.h"

#include <deque>

#include "zoo/ops/core/cached_store.h"
#include "zoo/ops/core/shares.h"

namespace zoo {
namespace {

// Any store: each partition's share of the keys is opened by itself, on any thread.
class ByPartition : public OpenRows {
 public:
  ByPartition(Table::Locked table, Admission* admission, int words, int64_t step,
              const ParallelFor& parallel)
      : table_(std::move(table)),
        admission_(admission),
        words_(words),
        step_(step),
        parallel_(parallel) {}

  int64_t stretch() const override { return 1 << 19; }

  void Open(const Terms& terms, std::vector<float*>& states) override {
    states.resize(terms.size());
    if (admission_) {  // A term that is refused a row gets zeros of its own, which are thrown away.
      spare_.assign(terms.size() * words_, 0.f);
      for (int64_t i = 0; i < terms.size(); ++i) states[i] = &spare_[i * words_];
    }
    const Shares shares({terms.keys.data(), terms.size()}, table_.stores.size());
    std::vector<Selection> admitted(table_.stores.size());
    std::vector<float*> rows(terms.size());
    std::vector<Span<const int32_t>> positions(table_.stores.size());
    parallel_(table_.stores.size(), [&](int64_t partition) {
      Store& store = *table_.stores[partition];
      const int32_t begin = shares.starts[partition], size = shares.starts[partition + 1] - begin;
      Span<const int64_t> keys(shares.keys.data() + begin, size);
      Span<const int32_t>& own = positions[partition] = {shares.positions.data() + begin, size};
      if (admission_) {
        admitted[partition] =
            admission_->Select(store, keys, own.data(), terms.vocabularies.data(), nullptr, step_);
        keys = admitted[partition].keys, own = admitted[partition].positions;
      }
      if (!keys.empty()) store.Open(keys, &rows[begin]);
      for (int64_t i = 0; i < own.size(); ++i)
        CountUse(rows[begin + i], terms.vocabularies[own[i]], 1, step_);
    });
    for (size_t partition = 0; partition < positions.size(); ++partition) {
      float* const* row = rows.data() + shares.starts[partition];
      for (int32_t term : positions[partition]) states[term] = *row++ + kHeaderWords;
    }
  }

 private:
  const Table::Locked table_;
  Admission* const admission_;
  const int64_t words_, step_;
  const ParallelFor parallel_;
  std::vector<float> spare_;
};

// Flat stores, or caches that hold all their rows. The keys are taken as they come, and a row is
// updated while it is in the cache. The prefetcher pays for the other cache miss, in the index. It
// touches no row, as handing rows from one core to another costs as much as finding them, and
// nothing ever waits for it.
class Flat : public OpenRows {
 public:
  static FlatStore* FlatOf(Store* store) {
    auto* cached = dynamic_cast<CachedStore*>(store);
    return cached ? cached->Whole() : dynamic_cast<FlatStore*>(store);
  }

  Flat(Table::Locked table, int64_t terms, int64_t step) : table_(std::move(table)), step_(step) {
    for (Store* some : table_.stores) {
      FlatStore& store = *stores_.emplace_back(FlatOf(some));
      if (&store != some) cached_.push_back(static_cast<CachedStore*>(some));
      store.MakeRoom(terms);
      if (terms < kWorthPrefetching) continue;
      views_.emplace_back(store.index(), terms);
      for (Span<char> page : store.NextPages()) next_pages_.push_back(page);
      blanks_.push_back(store.Row(FlatIndex::kNone));
    }
  }

  int64_t stretch() const override { return 1000; }

  void Open(const Terms& terms, std::vector<float*>& states) override {
    const CachedStore* any_cached = cached_.empty() ? nullptr : cached_[0];
    const auto use = [&](int64_t term, float* row) {
      if (any_cached) any_cached->NoteChange(row);
      CountUse(row, terms.vocabularies[term], 1, step_);
      states[term] = row + kHeaderWords;
    };
    const bool prefetched = !states.empty();
    states.resize(terms.size());
    keys_.clear(), places_.clear();
    for (int64_t i = 0; i < terms.size(); ++i) {
      if (prefetched && i % kBurst == 0)
        FlatStore::Fetch(&states[i], std::min(kBurst, terms.size() - i));
      if (prefetched && FlatStore::KeyOf(states[i]) == terms.keys[i] && !IsBlank(states[i])) {
        use(i, states[i]);
      } else {
        keys_.push_back(terms.keys[i]), places_.push_back(i);
      }
    }
    const auto store_of = [&](int64_t key) { return stores_[PartitionOf(key, stores_.size())]; };
    FlatStore::Look<true>(keys_, store_of, [&](int64_t i, const FlatStore& store, uint32_t number) {
      float* row = store.Row(number);
      if (any_cached && IsBlank(row)) cached_[PartitionOf(keys_[i], cached_.size())]->NoteNew(row);
      use(places_[i], row);
    });
  }

  bool Prefetch(const Terms& terms, std::vector<float*>& states) override {
    if (views_.empty()) return false;
    if (!next_pages_.empty()) Pages::Populate(next_pages_.back()), next_pages_.pop_back();
    states.resize(terms.size());
    const int64_t partitions = blanks_.size(), stride = stride_;
    uint32_t hashes[kBurst], homes[kBurst];
    const void* lines[kBurst];
    for (int64_t start = 0; start < terms.size(); start += kBurst) {
      const int size = std::min(kBurst, terms.size() - start);
      for (int i = 0; i < size; ++i) {
        homes[i] = PartitionOf(terms.keys[start + i], partitions);
        hashes[i] = FlatStore::HashOf(terms.keys[start + i]);
      }
      for (int i = 0; i < size; ++i) lines[i] = views_[homes[i]].Home(hashes[i]);
      FlatStore::Fetch(lines, size);
      for (int i = 0; i < size; ++i) {
        states[start + i] =
            blanks_[homes[i]] + FlatIndex::GuessAt(lines[i], hashes[i]).row * stride;
      }
    }
    return true;
  }

 private:
  static constexpr int64_t kBurst = FlatStore::kBurst, kWorthPrefetching = 1 << 16;

  const Table::Locked table_;
  const int64_t step_;
  std::vector<FlatStore*> stores_;
  std::vector<CachedStore*> cached_;    // Whose caches those are, if any.
  std::vector<int64_t> keys_, places_;  // Of the terms that the prefetcher has not found.
  // The prefetcher's own, apart from what Open writes to.
  alignas(64) std::deque<FlatIndex::View> views_;
  std::vector<float*> blanks_;
  std::vector<Span<char>> next_pages_;
  const int64_t stride_ = FlatOf(table_.stores[0])->stride();
};

}  // namespace

std::unique_ptr<OpenRows> OpenRows::Of(Table& table, int64_t terms, int64_t step,
                                       const ParallelFor& parallel) {
  Table::Locked locked = table.Lock();
  if (!table.admission() && std::all_of(locked.stores.begin(), locked.stores.end(), Flat::FlatOf)) {
    return std::make_unique<Flat>(std::move(locked), terms, step);
  }
  return std::make_unique<ByPartition>(std::move(locked), table.admission(),
                                       table.layout().state_words(), step, parallel);
}

}  // namespace zoo
