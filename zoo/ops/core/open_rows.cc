#include "zoo/ops/core/open_rows.h"

#include "zoo/ops/core/flat_store.h"
#include "zoo/ops/core/shares.h"

namespace zoo {
namespace {

// Any store: each partition's share of the keys is opened by itself, on any thread.
class ByPartition : public OpenRows {
 public:
  ByPartition(Table::Locked table, int64_t step, const ParallelFor& parallel)
      : table_(std::move(table)), step_(step), parallel_(parallel) {}

  int64_t stretch() const override { return 1 << 16; }

  void Open(const Terms& terms, float** states) override {
    const Shares shares({terms.keys.data(), terms.size()}, table_.stores.size());
    std::vector<float*> rows(terms.size());
    parallel_(table_.stores.size(), [&](int64_t partition) {
      const int32_t begin = shares.starts[partition], end = shares.starts[partition + 1];
      if (begin < end)
        table_.stores[partition]->Open({&shares.keys[begin], end - begin}, &rows[begin]);
      for (int32_t at = begin; at < end; ++at) {
        CountUse(rows[at], terms.vocabularies[shares.positions[at]], 1, step_);
      }
    });
    for (size_t at = 0; at < rows.size(); ++at)
      states[shares.positions[at]] = rows[at] + kHeaderWords;
  }

 private:
  const Table::Locked table_;
  const int64_t step_;
  const ParallelFor parallel_;
};

// The flat store: the keys are taken as they come, and a row is updated while it is in the cache.
// Handing the lookups to other threads costs as much in traffic between the cores as it saves.
class Flat : public OpenRows {
 public:
  Flat(Table::Locked table, int64_t step) : table_(std::move(table)), step_(step) {
    for (Store* store : table_.stores) {
      stores_.push_back(static_cast<FlatStore*>(store));
      for (Span<char> pages : stores_.back()->NextPages()) next_pages_.push_back(pages);
    }
  }

  int64_t stretch() const override { return 1000; }

  void Open(const Terms& terms, float** states) override {
    for (FlatStore* store : stores_) store->MakeRoom(terms.size());
    const auto store_of = [&](int64_t key) { return stores_[PartitionOf(key, stores_.size())]; };
    const auto use = [&](int64_t i, const FlatStore& store, uint32_t number) {
      float* row = store.Row(number);
      CountUse(row, terms.vocabularies[i], 1, step_);
      states[i] = row + kHeaderWords;
    };
    FlatStore::Look<true>({terms.keys.data(), terms.size()}, store_of, use);
  }

  void Help() override {
    for (Span<char> pages : next_pages_) Pages::Populate(pages);
  }

 private:
  const Table::Locked table_;
  const int64_t step_;
  std::vector<FlatStore*> stores_;
  std::vector<Span<char>> next_pages_;
};

}  // namespace

std::unique_ptr<OpenRows> OpenRows::Of(Table& table, int64_t step, const ParallelFor& parallel) {
  Table::Locked locked = table.Lock();
  if (dynamic_cast<FlatStore*>(locked.stores[0])) {
    return std::make_unique<Flat>(std::move(locked), step);
  }
  return std::make_unique<ByPartition>(std::move(locked), step, parallel);
}

}  // namespace zoo
