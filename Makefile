# TFRA needs Python 3.10 or 3.11; elsewhere tables use the flat store. `make PYTHON=...` chooses one.
PYTHON ?= $(firstword $(foreach name,python3 $(addprefix python3.,11 10 12 13 14),$(shell \
	$(name) -c 'import sys; (3, 10) <= sys.version_info < (3, 15) and print("$(name)")' 2>/dev/null)))
VENV ?= .venv
EXTRAS ?= dev
BIN := $(VENV)/bin
BAZEL ?= .tools/bazel/bin/bazel
CXX_FILES := $(wildcard zoo/ops/*/*.cc zoo/ops/*/*.h fuzz/*.cc)
NEWEST_PYTHON ?= .tools/python3.14/bin/python
PYTEST := pytest -q --numprocesses=2 --dist=worksteal

.PHONY: setup demo test test-slow test-docs test-core test-cc test-newest lint format proto

setup: $(VENV)/built

demo: setup
	$(BIN)/zoo demo

test: setup
	$(BIN)/$(PYTEST) --ignore=tests/manual -m 'not slow'

# Clusters, kills, memory, servers, real data, and other tests of 10 s or more. Needs iproute2.
test-slow: setup
	$(BIN)/$(PYTEST) --ignore=tests/manual -m slow

# Runs the notebooks, and the commands and examples of every page. Needs curl and iproute2.
test-docs: setup
	$(BIN)/$(PYTEST) tests/manual

# The newest Python and TensorFlow, in an environment of their own.
test-newest: $(NEWEST_PYTHON)
	$(MAKE) setup PYTHON=$(NEWEST_PYTHON) VENV=.tools/newest EXTRAS=test
	.tools/newest/bin/$(PYTEST) $(MARKS) tests/test_contract.py tests/test_stored_*.py

.tools/python3.14/bin/python:
	@command -v micromamba >/dev/null || { echo "needs micromamba, or make NEWEST_PYTHON=/path/to/it"; exit 1; }
	micromamba create --quiet --yes --prefix $(CURDIR)/.tools/python3.14 --channel conda-forge 'python=3.14'

# Needs zlib's and GoogleTest's headers: apt install zlib1g-dev libgmock-dev
test-core: setup $(BAZEL)
	$(BAZEL) --batch test --config=sanitize //:core_test

# The library is only linked and loaded, so it is not optimised.
test-cc: test-core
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
$(VENV)/installed: pyproject.toml
	@test -n "$(PYTHON)" || { echo "sparse-zoo needs Python 3.10 to 3.14: make PYTHON=/path/to/it"; exit 1; }
	@command -v $(firstword $(CXX)) >/dev/null || { echo "sparse-zoo needs a C++ compiler: apt install g++"; exit 1; }
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	sed -n 's/^ *"\(tensorflow==.*\|numpy<.*\)",$$/\1/p' pyproject.toml > $(VENV)/tensorflow.txt
	$(BIN)/pip install --quiet --use-pep517 'setuptools>=77,<81' --requirement $(VENV)/tensorflow.txt \
		$(if $(filter dev,$(EXTRAS)),'seqeval==1.*')
	$(BIN)/pip install --quiet --no-build-isolation --editable '.[$(EXTRAS)]'
	touch $@

$(VENV)/built: $(VENV)/installed setup.py $(filter-out %_test.cc fuzz/%,$(CXX_FILES))
	$(BIN)/python setup.py --quiet build_ext --inplace
	touch $@
