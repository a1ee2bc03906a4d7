#include "zoo/ops/core/flat_store.h"

namespace zoo {

void FlatStore::Find(Span<const int64_t> keys, const float** rows) {
  recent_.resize(keys.size()), recent_keys_.assign(keys.begin(), keys.end());
  const auto self = [this](int64_t) { return this; };
  Look<false>(keys, self,
              [&](int64_t i, auto&, uint32_t number) { rows[i] = Row(recent_[i] = number); });
}

void FlatStore::Open(Span<const int64_t> keys, float** rows) {
  MakeRoom(keys.size());
  if (recent_.size() != recent_keys_.size() ||
      !std::equal(keys.begin(), keys.end(), recent_keys_.begin(), recent_keys_.end())) {
    recent_.assign(keys.size(), FlatIndex::kNone), recent_keys_.assign(keys.begin(), keys.end());
  }
  std::vector<int64_t> others(keys.size());
  std::vector<int32_t> places(keys.size());
  int64_t count = 0;
  for (int64_t i = 0; i < keys.size(); ++i) {
    others[count] = keys[i], places[count] = i, rows[i] = Row(recent_[i]);
    count += recent_[i] == FlatIndex::kNone;
  }
  const auto self = [this](int64_t) { return this; };
  Look<true>({others.data(), count}, self, [&](int64_t i, auto&, uint32_t number) {
    rows[places[i]] = Row(recent_[places[i]] = number);
  });
}

void FlatStore::OpenNumbered(Span<const int64_t> keys, uint32_t* numbers) {
  MakeRoom(keys.size());
  const auto self = [this](int64_t) { return this; };
  Look<true>(keys, self, [&](int64_t i, auto&, uint32_t number) { numbers[i] = number; });
}

void FlatStore::Erase(Span<const int64_t> keys) {
  recent_.clear();
  for (int64_t key : keys) {
    const uint32_t hash = HashOf(key), number = Search(key, hash);
    if (number == FlatIndex::kNone) continue;
    free_.push_back(number);
    index_.Erase(hash, number);
    std::fill_n(Row(number), words_, 0.f);
  }
}

void FlatStore::Clear() {
  index_ = FlatIndex();
  arena_ = Pages();
  used_ = reserved_ = 0;
  free_ = recent_ = {};
  MakeRoom(0);
}

void FlatStore::MakeRoom(int64_t keys) {
  const int64_t rows = used_ + keys;
  Require(rows < UINT32_MAX, "a partition of the flat store is full");
  arena_.Reserve(BytesOf(rows));
}

std::array<Span<char>, 2> FlatStore::NextPages() {
  return {arena_.PageAfter(BytesOf(used_)), index_.NextPage()};
}

int64_t FlatStore::CountNonzero(int word) const {
  int64_t count = 0;
  for (int64_t number = 1; number <= used_; ++number) count += Row(number)[word] != 0;
  return count;
}

void FlatStore::Export(int64_t* keys, float* rows) const {
  std::vector<bool> is_free(used_ + 1);
  for (uint32_t number : free_) is_free[number] = true;
  for (int64_t number = 1; number <= used_; ++number) {
    if (is_free[number]) continue;
    *keys++ = Key(number);
    CopyFloats(Row(number), words_, rows);
    rows += words_;
  }
}

}  // namespace zoo
