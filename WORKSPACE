workspace(name = "sparse_zoo")

load("//bazel:tensorflow.bzl", "installed_tensorflow")

installed_tensorflow(name = "tensorflow")

# Bazel would download these two, though it has the rules built in.
local_repository(
    name = "rules_cc",
    path = "bazel/stand_ins/rules_cc",
)

local_repository(
    name = "rules_java",
    path = "bazel/stand_ins/rules_java",
)
