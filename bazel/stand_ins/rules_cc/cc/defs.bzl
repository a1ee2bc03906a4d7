"""Forwards to the rules that Bazel has built in."""

def cc_binary(**arguments):
    native.cc_binary(**arguments)

def cc_library(**arguments):
    native.cc_library(**arguments)

def cc_toolchain(**arguments):
    native.cc_toolchain(**arguments)

def cc_toolchain_suite(**arguments):
    native.cc_toolchain_suite(**arguments)
