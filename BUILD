# For work on the C++. `pip install` compiles the same sources through setup.py, without Bazel.

cc_library(
    name = "core",
    srcs = glob(
        ["zoo/ops/core/*.cc"],
        exclude = ["zoo/ops/core/*_test.cc"],
    ),
    hdrs = glob(["zoo/ops/core/*.h"]),
    linkopts = ["-lz"],
    linkstatic = True,
)

cc_binary(
    name = "libzoo_ops.so",
    srcs = glob([
        "zoo/ops/kernels/*.cc",
        "zoo/ops/kernels/*.h",
    ]),
    linkshared = True,
    deps = [
        ":core",
        "@tensorflow//:framework",
    ],
)

cc_test(
    name = "core_test",
    size = "small",
    timeout = "eternal",  # CI gives it only the idle time.
    srcs = glob(["zoo/ops/core/*_test.cc"]),
    linkopts = [
        "-lgmock",
        "-lgtest",
        "-lgtest_main",
        "-pthread",
    ],
    deps = [":core"],
)
