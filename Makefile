JOBS ?= $(shell nproc)
FUZZ_SECONDS ?= 60

.PHONY: build demo test sanitize fuzz lint format benchmark clean packages check-packages

build: build/build.ninja
	cmake --build --preset default -j $(JOBS) --target onpar

# The example is slow on purpose, so exit code 1 ("fail") is the right answer.
demo: build
	build/onpar diagnose examples/exposed-copy.pt.trace.json.gz --reference examples/healthy.pt.trace.json.gz; test $$? -eq 1

test: build/build.ninja
	cmake --build --preset default -j $(JOBS)
	ctest --preset default -j $(JOBS)

sanitize: check-packages
	cmake --preset sanitize
	cmake --build --preset sanitize -j $(JOBS)
	ctest --preset sanitize -j $(JOBS)

fuzz: check-packages
	cmake --preset fuzz
	cmake --build --preset fuzz -j $(JOBS)
	scripts/fuzz $(FUZZ_SECONDS)

lint: build/build.ninja check-packages
	scripts/lint

format: check-packages
	git ls-files -co --exclude-standard '*.cpp' '*.h' | xargs clang-format-19 -i

benchmark: build
	benchmarks/run

clean:
	rm -rf build build-sanitize build-fuzz

build/build.ninja: CMakePresets.json | packages
	cmake --preset default

packages:
	@scripts/install-packages build

check-packages:
	@scripts/install-packages build check
