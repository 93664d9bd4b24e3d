JOBS ?= $(shell nproc)
# Many tests wait for a child or a deadline.
TEST_JOBS ?= $(shell expr $(JOBS) + 1)
FUZZ_SECONDS ?= 60
PREFIX ?= /usr/local
# PACKAGES=mine installs nothing, and builds with the compiler and libraries that are there.
is_mine := $(filter mine,$(PACKAGES))

.PHONY: build demo test install release sanitize fuzz lint format docs benchmark clean packages check-packages

build: build/build.ninja
	cmake --build --preset default -j $(JOBS) --target onpar

# The second call has a reference that the example misses, so exit code 1 ("fail") is the right answer.
demo: build
	build/onpar diagnose examples/gpt.pt.trace.json.gz
	build/onpar diagnose examples/exposed-copy.pt.trace.json.gz --reference examples/healthy.pt.trace.json.gz; test $$? -eq 1

test: build/build.ninja
	cmake --build --preset default -j $(JOBS)
	ctest --preset default -j $(TEST_JOBS)

install: build
	cmake --build --preset default --target manual
	cmake --install build --prefix "$(PREFIX)"

release:
	@scripts/install-packages release hip
	JOBS=$(JOBS) scripts/release

sanitize: check-packages
	cmake --preset sanitize
	cmake --build --preset sanitize -j $(JOBS)
	ctest --preset sanitize -j $(TEST_JOBS)

fuzz: check-packages
	cmake --preset fuzz
	cmake --build --preset fuzz -j $(JOBS)
	scripts/fuzz $(FUZZ_SECONDS)

lint: build/build.ninja check-packages
	scripts/lint

format: check-packages
	git ls-files -co --exclude-standard '*.cpp' '*.h' | xargs clang-format-19 -i

docs: build
	build/onpar manual markdown > docs/flags.md
	build/onpar manual schema > docs/result.schema.json
	build/onpar audit --checks > docs/checks.md
	build/onpar explain --markdown > docs/findings.md

benchmark: build
	benchmarks/run

clean:
	rm -rf build build-sanitize build-fuzz build-release-* dist

build/build.ninja: CMakePresets.json | packages
	cmake --preset default $(if $(is_mine),-DCMAKE_COMPILE_WARNING_AS_ERROR=OFF -DCMAKE_PREFIX_PATH="$(CONDA_PREFIX)")

packages:
	@$(if $(is_mine),,scripts/install-packages build)

check-packages:
	@$(if $(is_mine),,scripts/install-packages build check)
