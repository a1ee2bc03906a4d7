// One of TFRA's dynamic-embedding hash tables, through TensorFlow's lookup interface.
#pragma once

#include <algorithm>

#include "tensorflow/core/framework/lookup_interface.h"
#include "zoo/ops/core/cached_store.h"
#include "zoo/ops/kernels/glue.h"

namespace zoo {

class TfraTable : public HashTable {
 public:
  TfraTable(tf::core::RefCountPtr<tf::lookup::LookupInterface> table, int words)
      : table_(std::move(table)), words_(words), blank_(tf::DT_FLOAT, {words}) {
    Require(table_->key_dtype() == tf::DT_INT64 && table_->value_dtype() == tf::DT_FLOAT &&
                table_->value_shape() == blank_.shape(),
            "the hash table must map int64 to ", words, " floats");
    std::fill_n(blank_.flat<float>().data(), words, 0.f);
  }

  void Read(Span<const int64_t> keys, float* rows) override {
    tf::Tensor found = Allocate(tf::DT_FLOAT, {keys.size(), words_});
    Check(table_->Find(Call::Current(), Copy(keys.data(), {keys.size()}), &found, blank_));
    std::copy_n(found.flat<float>().data(), found.NumElements(), rows);
  }

  void Write(Span<const int64_t> keys, const float* rows) override {
    Check(table_->Insert(Call::Current(), Copy(keys.data(), {keys.size()}),
                         Copy(rows, {keys.size(), words_})));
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
  int64_t words_;
  tf::Tensor blank_;
};

}  // namespace zoo
