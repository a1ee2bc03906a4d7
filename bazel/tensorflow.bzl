"""The headers and library of the TensorFlow in `.venv`, or in the Python that ZOO_PYTHON names."""

_FIND = "import importlib.util as u; print(u.find_spec('tensorflow').submodule_search_locations[0])"

_BUILD = """
cc_library(
    name = "framework",
    srcs = ["libtensorflow_framework.so.2"],
    hdrs = glob(["include/**"]),
    defines = ["_GLIBCXX_USE_CXX11_ABI=1", "EIGEN_MAX_ALIGN_BYTES=64"],
    includes = ["include", "include/external/farmhash_archive/src"],
    visibility = ["//visibility:public"],
)
"""

def _implementation(repository):
    python = repository.os.environ.get("ZOO_PYTHON", "%s/.venv/bin/python" % repository.workspace_root)
    found = repository.execute([python, "-c", _FIND])
    if found.return_code:
        fail("%s has no TensorFlow; run `make setup`" % python)
    for name in ["include", "libtensorflow_framework.so.2"]:
        repository.symlink("%s/%s" % (found.stdout.strip(), name), name)
    repository.file("BUILD", _BUILD)

installed_tensorflow = repository_rule(_implementation, environ = ["ZOO_PYTHON"], local = True)
