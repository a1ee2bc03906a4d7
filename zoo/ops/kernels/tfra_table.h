// One of TFRA's dynamic-embedding hash tables, through TensorFlow's lookup interface.
#pragma once

#include <algorithm>
#include <numeric>

#include "tensorflow/core/framework/lookup_interface.h"
#include "zoo/ops/core/cached_store.h"
#include "zoo/ops/kernels/glue.h"

namespace zoo {

class TfraTable : public HashTable {
 public:
  // `room` is the size that the table was made with.
  TfraTable(tf::core::RefCountPtr<tf::lookup::LookupInterface> table, int words, int64_t room)
      : table_(std::move(table)), words_(words), room_(room), blank_(tf::DT_FLOAT, {words}) {
    Require(table_->key_dtype() == tf::DT_INT64 && table_->value_dtype() == tf::DT_FLOAT &&
                table_->value_shape() == blank_.shape(),
            "the hash table must map int64 to ", words, " floats");
    std::fill_n(blank_.flat<float>().data(), words, 0.f);
  }

  void Read(Span<const int64_t> keys, float* const* rows) override {
    ForChunks(keys, [&](const tf::Tensor& some, tf::Tensor& values, const int32_t* places) {
      Check(table_->Find(Call::Current(), some, &values, blank_));
      const float* found = values.flat<float>().data();
      for (int64_t i = 0, size = some.NumElements(); i < size; ++i) {
        Prefetch(rows[places[std::min(i + 2, size - 1)]], words_);
        CopyFloats(found + i * words_, words_, rows[places[i]]);
      }
    });
  }

  void Write(Span<const int64_t> keys, const float* const* rows) override {
    ForChunks(keys, [&](const tf::Tensor& some, tf::Tensor& values, const int32_t* places) {
      float* given = values.flat<float>().data();
      for (int64_t i = 0, size = some.NumElements(); i < size; ++i) {
        Prefetch(rows[places[std::min(i + 8, size - 1)]], words_);
        CopyFloats(rows[places[i]], words_, given + i * words_);
      }
      Check(table_->Insert(Call::Current(), some, values));
    });
    room_ = std::max(room_, size());
  }

  void Erase(Span<const int64_t> keys) override {
    Check(table_->Remove(Call::Current(), Copy(keys.data(), {keys.size()})));
  }

  void Clear() override {
    Check(table_->ImportValues(Call::Current(), tf::Tensor(tf::DT_INT64, {0}),
                               tf::Tensor(tf::DT_FLOAT, {0, words_})));
  }

  int64_t size() const override { return table_->size(); }

  // Fills the running op's outputs `keys` and `values`.
  void Export() { Check(table_->ExportValues(Call::Current())); }

 private:
  // TFRA finds a key's bucket, of four rows, by the low bits of MurmurHash3's finaliser. In that
  // order, its buckets and locks are visited from front to back, which spares most TLB misses.
  // Were it to hash otherwise, only the speed would suffer. Wider rows than a bucket holds lie on
  // the heap as they arrived, so those keep their order.
  std::vector<int32_t> InBucketOrder(Span<const int64_t> keys) const {
    constexpr int64_t kWidestInBucket = 100;
    std::vector<int32_t> order(keys.size());
    if (words_ > kWidestInBucket) return std::iota(order.begin(), order.end(), 0), order;
    const auto bits_for = [](int64_t count) {
      return 64 - __builtin_clzll(std::max<int64_t>(count - 1, 1));
    };
    const int bits = bits_for(room_ / 4), kept = std::min({bits, bits_for(keys.size()), 14});
    std::vector<int32_t> bins(keys.size()), starts((1 << kept) + 1);
    for (int64_t i = 0; i < keys.size(); ++i) {
      uint64_t hash = keys[i];
      for (uint64_t factor : {0xff51afd7ed558ccd, 0xc4ceb9fe1a85ec53})
        hash = (hash ^ hash >> 33) * factor;
      ++starts[(bins[i] = (hash ^ hash >> 33) << (64 - bits) >> (64 - kept)) + 1];
    }
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
    for (int64_t i = 0; i < keys.size(); ++i) order[starts[bins[i]]++] = i;
    return order;
  }

  // Calls use(keys, room for their rows, their places), on chunks that stay in the CPU's cache.
  template <class Use>
  void ForChunks(Span<const int64_t> keys, const Use& use) const {
    const int64_t chunk = std::clamp<int64_t>((1 << 15) / words_, 16, 512);
    const std::vector<int32_t> order = InBucketOrder(keys);
    for (int64_t start = 0; start < keys.size(); start += chunk) {
      const int64_t size = std::min(chunk, keys.size() - start);
      tf::Tensor some = Allocate(tf::DT_INT64, {size}),
                 values = Allocate(tf::DT_FLOAT, {size, words_});
      int64_t* chosen = some.flat<int64_t>().data();
      for (int64_t i = 0; i < size; ++i) chosen[i] = keys[order[start + i]];
      use(some, values, &order[start]);
    }
  }

  static tf::Tensor Allocate(tf::DataType type, const tf::TensorShape& shape) {
    tf::Tensor tensor(type, shape);
    if (!tensor.IsInitialized()) throw std::bad_alloc();
    return tensor;
  }

  template <class T>
  static tf::Tensor Copy(const T* values, const tf::TensorShape& shape) {
    tf::Tensor tensor = Allocate(tf::DataTypeToEnum<T>::value, shape);
    std::copy_n(values, tensor.NumElements(), tensor.flat<T>().data());
    return tensor;
  }

  tf::core::RefCountPtr<tf::lookup::LookupInterface> table_;
  int64_t words_, room_;  // The latter in rows, as far as is known.
  tf::Tensor blank_;
};

}  // namespace zoo
