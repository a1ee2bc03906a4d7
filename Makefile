# On Python 3.12 there is no TFRA, and tables use the flat store. `make PYTHON=...` chooses one.
PYTHON ?= $(firstword $(foreach name,python3 python3.11 python3.10 python3.12,$(shell \
	$(name) -c 'import sys; sys.version_info[:2] in ((3, 10), (3, 11), (3, 12)) and print("$(name)")' 2>/dev/null)))
BIN := .venv/bin
BAZEL ?= .tools/bazel/bin/bazel
CXX_FILES := $(wildcard zoo/ops/*/*.cc zoo/ops/*/*.h fuzz/*.cc)
LIBRARY := zoo/ops/libzoo_ops.so

.PHONY: setup demo test test-slow test-docs test-cc lint format proto

setup: $(LIBRARY)

demo: setup
	$(BIN)/zoo demo

test: setup
	$(BIN)/pytest -q --numprocesses=2 --dist=worksteal --ignore=tests/manual -m 'not slow'

# Clusters, kills, memory, servers, real data, and other tests of 10 s or more. Needs iproute2.
test-slow: setup
	$(BIN)/pytest -q --numprocesses=2 --dist=worksteal --ignore=tests/manual -m slow

# Runs the notebooks, and the commands and examples of every page. Needs curl and iproute2.
test-docs: setup
	$(BIN)/pytest -q --numprocesses=2 --dist=worksteal tests/manual

# Needs zlib's and GoogleTest's headers: apt install zlib1g-dev libgmock-dev
# The library is only linked and loaded, so it is not optimised.
test-cc: setup $(BAZEL)
	$(BAZEL) --batch test --config=sanitize //:core_test
	$(BAZEL) --batch build --compilation_mode=opt --copt=-O0 //:libzoo_ops.so
	$(BIN)/python -c 'import zoo, tensorflow as tf; tf.load_op_library("bazel-bin/libzoo_ops.so").zoo_pool'

.tools/bazel/bin/bazel:
	@command -v micromamba >/dev/null || { echo "needs micromamba, or Bazel 6: make BAZEL=/path/to/it"; exit 1; }
	micromamba create --quiet --yes --prefix $(CURDIR)/.tools/bazel --channel conda-forge 'bazel=6.6'

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	@$(BIN)/clang-format --dry-run --Werror $(CXX_FILES)
	$(BIN)/lint-imports

format: setup
	$(BIN)/ruff check --fix-only --quiet .
	$(BIN)/ruff format .
	@$(BIN)/clang-format -i $(CXX_FILES)

# After a change of xdl.proto. Needs grpcio-tools 1.62, whose code TensorFlow's protobuf can load.
proto: setup
	$(BIN)/python -m grpc_tools.protoc -I. --python_out=. zoo/data/formats/xdl.proto

# TensorFlow goes in first, so that the build need not download a second copy. So does seqeval,
# an oracle of the tests, which builds only in an environment of its own.
.venv/installed: pyproject.toml
	@test -n "$(PYTHON)" || { echo "sparse-zoo needs Python 3.10, 3.11 or 3.12: make PYTHON=/path/to/it"; exit 1; }
	@command -v $(firstword $(CXX)) >/dev/null || { echo "sparse-zoo needs a C++ compiler: apt install g++"; exit 1; }
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet 'setuptools>=77,<81' tensorflow==2.16.2
	$(BIN)/pip install --quiet --use-pep517 'seqeval>=1.2,<2' 'numpy<2'
	$(BIN)/pip install --quiet --no-build-isolation --editable '.[dev]'
	touch $@

$(LIBRARY): .venv/installed setup.py $(filter-out %_test.cc fuzz/%,$(CXX_FILES))
	$(BIN)/python setup.py --quiet build_ext --inplace
	touch $@
