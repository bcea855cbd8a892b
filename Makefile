# Sets up .deps/ on first use, then drives CMake. docs/contributing.md lists the targets.
VENV := .deps/venv/bin
export PATH := $(CURDIR)/$(VENV):$(PATH)
JUPYTER := $(CURDIR)/.deps/jupyter/bin
CONDA ?= $(shell command -v micromamba || command -v conda)
SECONDS ?= 600
JOBS ?= $(shell nproc)
CUDA12 := .deps/cuda-12.1.stamp .deps/cuda-12.8.stamp

FOLDERS := bench cli dsl notebook python runtime schedules tests tutorials
CXX_FILES = $(shell find $(FOLDERS) -name '*.cpp' -o -name '*.c' -o -name '*.h' -o -name '*.cuh' -o -name '*.cu')
# The apps include headers that the build generates.
APP_KERNELS := pad_in_c/heddle_kernels/pad_image \
  $(addprefix embedding_in_a_graph/heddle_kernels/,adagrad_step pooled_error)
TIDY_STAMPS = $(patsubst %,build/lint/%.ok,$(filter %.cpp %.c,$(CXX_FILES)))

.PHONY: all product demo notebooks lab repl test test-pytorch cuda12 fuzz lint tidy format docs package kit publish clean
.DELETE_ON_ERROR:

all: build/build.ninja
	cmake --build --preset default -j $(JOBS)

demo: build/build.ninja
	cmake --build --preset default -j $(JOBS) --target heddle_command heddle_demo heddle_python
	build/bin/heddle_demo

# All but the tests and the benchmark. Targets that run side by side share this one build.
product: build/build.ninja
	cmake --build --preset default -j $(JOBS) --target heddle_notebook_parts heddle_python

notebooks lab: .deps/pytorch.stamp
notebooks lab repl: .deps/jupyter.stamp product
	cmake --install build --prefix build/notebooks/prefix > /dev/null
	$(JUPYTER)/python notebook/launch.py $@ $(ARGS)
	$(if $(filter notebooks,$@),cd tests/python && $(JUPYTER)/python -B notebook_kernel.py)

test: all .deps/dev.stamp $(CUDA12)
	ctest --preset default -j $(JOBS)

test-pytorch: .deps/pytorch.stamp product
	PATH=$(CURDIR)/build/bin:$$PATH PYTHONPATH=$(CURDIR)/build/python:$(CURDIR)/tests/python HEDDLE_CACHE=$(CURDIR)/build/cache \
	  .deps/pytorch/bin/python -B -m unittest discover -s tests/python/pytorch $(ARGS)

cuda12: all $(CUDA12)
	PATH=$(CURDIR)/build/bin:$$PATH JOBS=$(JOBS) $(VENV)/python -B tests/python/cuda12.py $(ARGS)

fuzz: all .deps/dev.stamp
	cmake --preset fuzz
	cmake --build build-fuzz -j $(JOBS) --target heddle_fuzz
	$(VENV)/python tests/fuzz/run.py $(SECONDS) $(ARGS)

lint: .deps/dev.stamp build/build.ninja build/lint/build.ninja
	@clang-format --dry-run --Werror $(CXX_FILES)
	ruff check
	ruff format --check
	mypy
	cmake --build --preset default -j $(JOBS) --target $(notdir $(APP_KERNELS))
	@$(MAKE) --no-print-directory -k -j $(JOBS) tidy

tidy: $(TIDY_STAMPS)

build/lint/%.ok: % $(filter %.h %.cuh,$(CXX_FILES)) .clang-tidy $(wildcard cmake/lint/*)
	@echo clang-tidy $< && cmake/lint/tidy.sh $< $(APP_KERNELS:%=-I$(CURDIR)/build/tutorials/%)
	@mkdir -p $(@D) && touch $@

format: .deps/dev.stamp
	@clang-format -i $(CXX_FILES)
	ruff format

docs: .deps/docs.stamp
	.deps/docs/bin/python -B docs/site/build.py build/docs

package: build/build.ninja
	cmake --build --preset default -j $(JOBS) --target heddle_command heddle_runtime_static heddle_runtime_shared
	cpack --config build/CPackConfig.cmake -B build

kit: all
	$(VENV)/python cmake/make_kit.py

publish: .deps/dev.stamp .deps/chart.stamp
	$(VENV)/python -B bench/publish.py $(RUN)

clean:
	rm -rf build build-*

.deps/paths.cmake: cmake/bootstrap.py
	python3 cmake/bootstrap.py build

.deps/dev.stamp .deps/chart.stamp: .deps/%.stamp: .deps/paths.cmake cmake/requirements-%.txt
	python3 cmake/bootstrap.py $*
	@touch $@

# Each in a folder of its own, since they are two versions of the same wheels.
$(CUDA12): .deps/%.stamp: cmake/requirements-%.txt | .deps/paths.cmake
	rm -rf .deps/$*
	$(VENV)/python -m pip install -q --no-deps --target .deps/$* -r $<
	@touch $@

.deps/jupyter.stamp: notebook/environment.txt
.deps/pytorch.stamp: cmake/environment-pytorch.txt
.deps/docs.stamp: cmake/environment-docs.txt
.deps/jupyter.stamp .deps/pytorch.stamp .deps/docs.stamp: .deps/%.stamp:
	$(if $(CONDA),,$(error Installing $* needs micromamba or conda on the PATH. To get micromamba, \
	  see https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html))
	@echo "Installing .deps/$* from conda-forge. This is needed once, and takes a few minutes."
	rm -rf .deps/$*
	$(CONDA) create -y -p $(CURDIR)/.deps/$* --override-channels -c conda-forge --file $^
	@touch $@

build/build.ninja: .deps/paths.cmake CMakePresets.json
	cmake --preset default

build/lint/build.ninja: build/build.ninja $(CXX_FILES)
	cmake --preset lint > build/lint.log 2>&1 || { cat build/lint.log; false; }
