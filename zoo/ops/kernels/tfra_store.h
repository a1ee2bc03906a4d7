// A Store on one of TFRA's dynamic-embedding hash tables.
#pragma once

#include <algorithm>

#include "tensorflow/core/framework/lookup_interface.h"
#include "zoo/ops/core/store.h"
#include "zoo/ops/kernels/glue.h"

namespace zoo {

// TFRA copies rows in and out, so this works on a copy of the rows last asked for. Every write
// goes through that copy, which therefore stays current, and a push that follows its own pull
// saves a probe per key.
class TfraStore : public Store {
 public:
  TfraStore(tf::core::RefCountPtr<tf::lookup::LookupInterface> table, int words)
      : table_(std::move(table)), words_(words), blank_(tf::DT_FLOAT, {words}) {
    Require(table_->key_dtype() == tf::DT_INT64 && table_->value_dtype() == tf::DT_FLOAT &&
                table_->value_shape() == blank_.shape(),
            "the hash table must map int64 to ", words, " floats");
    std::fill_n(blank_.flat<float>().data(), words, 0.f);
  }

  void Find(Span<const int64_t> keys, const float** rows) override {
    Fetch(keys);
    for (int64_t i = 0; i < keys.size(); ++i) rows[i] = copy_.data() + i * words_;
  }

  void Open(Span<const int64_t> keys, float** rows) override {
    Fetch(keys);
    current_ = false;
    for (int64_t i = 0; i < keys.size(); ++i) rows[i] = copy_.data() + i * words_;
  }

  void Commit() override { Check(table_->Insert(Call::Current(), keys_, rows_)); }

  void Clear() override {
    current_ = false;
    Check(table_->ImportValues(Call::Current(), tf::Tensor(tf::DT_INT64, {0}),
                               tf::Tensor(tf::DT_FLOAT, {0, words_})));
  }

  int64_t size() const override { return table_->size(); }

  // Fills the running op's outputs `keys` and `values`.
  void Export() { Check(table_->ExportValues(Call::Current())); }

 private:
  void Fetch(Span<const int64_t> keys) {
    if (current_) {
      const auto held = Values<int64_t>(keys_);
      if (std::equal(keys.begin(), keys.end(), held.begin(), held.end())) return;
    }
    current_ = false;
    keys_ = tf::Tensor(tf::DT_INT64, {keys.size()});
    if (buffer_.dim_size(0) < keys.size() || buffer_.dim_size(0) > 16 * keys.size()) {
      buffer_ = tf::Tensor(tf::DT_FLOAT, {keys.size() + keys.size() / 4, words_});
    }
    if (!keys_.IsInitialized() || !buffer_.IsInitialized()) throw std::bad_alloc();
    std::copy(keys.begin(), keys.end(), keys_.flat<int64_t>().data());
    rows_ = buffer_.Slice(0, keys.size());
    copy_ = {rows_.flat<float>().data(), rows_.NumElements()};
    Check(table_->Find(Call::Current(), keys_, &rows_, blank_));
    current_ = true;
  }

  tf::core::RefCountPtr<tf::lookup::LookupInterface> table_;
  int64_t words_;
  tf::Tensor blank_, keys_, buffer_, rows_;
  Span<float> copy_;
  bool current_ = false;
};

}  // namespace zoo
