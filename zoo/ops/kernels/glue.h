// Lets an op be a plain function: tensors become Spans, and exceptions a Status.
#pragma once

#include <exception>
#include <memory>
#include <vector>

#include "tensorflow/core/framework/common_shape_fns.h"
#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/framework/op_kernel.h"
#include "tensorflow/core/framework/resource_mgr.h"
#include "tensorflow/core/platform/denormal.h"
#include "tensorflow/core/util/work_sharder.h"
#include "zoo/ops/core/team.h"

namespace zoo {

namespace tf = tensorflow;

inline void Check(const tf::Status& status) {
  if (!status.ok()) Fail(std::string(status.message()));
}

template <class T>
T Attr(tf::OpKernelConstruction* setup, const char* name) {
  T value;
  Check(setup->GetAttr(name, &value));
  return value;
}

template <class T>
Span<const T> Values(const tf::Tensor& tensor, int rank = 1) {
  Require(tensor.dims() == rank, "expected a tensor of rank ", rank, ", got rank ", tensor.dims());
  return {tensor.flat<T>().data(), tensor.NumElements()};
}

// One run of an op.
class Call {
 public:
  explicit Call(tf::OpKernelContext* context) : context_(context) {}

  // The call that this thread works for, for code that the core calls back.
  static tf::OpKernelContext*& Current() {
    static thread_local tf::OpKernelContext* current = nullptr;
    return current;
  }

  tf::OpKernelContext* context() const { return context_; }
  const tf::Tensor& tensor(int input) const { return context_->input(input); }

  template <class T>
  Span<const T> In(int input, int rank = 1) const {
    return Values<T>(tensor(input), rank);
  }

  template <class T>
  T Scalar(int input) const {
    return In<T>(input, 0)[0];
  }

  template <class T>
  Span<T> Out(int output, std::initializer_list<int64_t> sizes) const {
    tf::TensorShape shape;
    Check(tf::TensorShape::BuildTensorShape(sizes, &shape));
    return Allocate<T>(output, shape);
  }

  template <class T>
  Span<T> OutLike(int output, const tf::Tensor& model) const {
    return Allocate<T>(output, model.shape());
  }

  template <class T>
  void Out(int output, const std::vector<T>& values) const {
    std::copy(values.begin(), values.end(), Out<T>(output, {int64_t(values.size())}).begin());
  }

  template <class Resource>
  tf::core::RefCountPtr<Resource> Find(int input) const {
    tf::core::RefCountPtr<Resource> resource;
    Check(tf::LookupResource(context_, In<tf::ResourceHandle>(input, 0)[0], &resource));
    return resource;
  }

  // Outputs a handle that owns the resource: it is freed with the handle's last copy.
  template <class Resource>
  void Own(int output, Resource* resource) const {
    const auto handle = tf::ResourceHandle::MakeRefCountingHandle(
        resource, context_->device()->attributes().name(), {}, {});
    Out<tf::ResourceHandle>(output, {})[0] = handle;
  }

  // Runs tasks on as many threads as TensorFlow has for an op.
  ParallelFor parallel(bool in_spare_time = false) const {
    const auto run = in_spare_time ? RunInSpareTime : RunInTeam;
    return [run, context = context_](int64_t count, const Task& task) {
      const int threads = context->device()->tensorflow_cpu_worker_threads()->num_threads;
      run(threads, count, [&](int64_t i) {
        const tf::ScopedPerThreadMaxParallelism no_nested_threads(1);
        const tf::port::ScopedFlushDenormal as_in_tensorflow;
        Current() = context;
        task(i);
      });
    };
  }

 private:
  template <class T>
  Span<T> Allocate(int output, const tf::TensorShape& shape) const {
    tf::Tensor* tensor = nullptr;
    Check(context_->allocate_output(output, shape, &tensor));
    return {tensor->flat<T>().data(), tensor->NumElements()};
  }

  tf::OpKernelContext* context_;
};

// The markers let Python lift the message out of what TensorFlow wraps around it.
template <class Body>
tf::Status Guarded(const Body& body) {
  try {
    body();
    return tf::OkStatus();
  } catch (const Error& error) {
    return tf::errors::InvalidArgument("<zoo>", error.what(), "</zoo>");
  } catch (const std::bad_alloc&) {
    return tf::errors::ResourceExhausted("out of memory");
  } catch (const std::exception& error) {
    return tf::errors::Internal(error.what());
  }
}

// An op without attributes derives from this.
struct NoAttrs {
  NoAttrs(tf::OpKernelConstruction*) {}
};

// `Op` reads its attributes in its constructor, and has `void Run(const Call&) const`.
template <class Op>
class Kernel : public tf::OpKernel {
 public:
  explicit Kernel(tf::OpKernelConstruction* setup) : OpKernel(setup) {
    OP_REQUIRES_OK(setup, Guarded([&] { op_.reset(new Op{setup}); }));
  }

  void Compute(tf::OpKernelContext* context) override {
    Call::Current() = context;
    OP_REQUIRES_OK(context, Guarded([&] { op_->Run(Call(context)); }));
  }

 private:
  std::unique_ptr<const Op> op_;
};

// Registers the CPU kernel, and opens the op's declaration. Python sets the output shapes.
#define ZOO_OP(Op)                                                             \
  REGISTER_KERNEL_BUILDER(Name("Zoo" #Op).Device(tf::DEVICE_CPU), Kernel<Op>); \
  REGISTER_OP("Zoo" #Op).SetShapeFn(tf::shape_inference::UnknownShape)

}  // namespace zoo
