# SPDX-License-Identifier: Apache-2.0
# Each target installs the Debian packages that it needs, and then starts a fresh make, because
# pkg-config's answers change with them.

JOBS ?= $(shell nproc)
STRICT = $(MAKE) -s -j$(JOBS) WERROR=-Werror
PYTEST = /usr/bin/python3 -m pytest -q
UNIT_TESTS := $(patsubst tests/%.c,$(BUILD)/%,$(wildcard tests/unit/*.c))

.PHONY: bench bench-events demo fuzzers lint print-flags test test-full test-quick unit

test: ## run the linters and the tests, the module's in a guest
	tools/install-deps build vm lint test
	$(STRICT) all unit
	tools/lint
	$(PYTEST) $(PYTEST_FLAGS)

test-quick: ## run the unit tests, and the end-to-end tests that need no guest
	tools/install-deps build test
	$(STRICT) all unit
	$(PYTEST) --quick $(PYTEST_FLAGS)

test-full: ## run make test with the long suites and every kernel, from where it last stopped
	tools/install-deps build vm lint test
	tools/install-deps containers deb fuzz installs languages rpm vm-arm64 vm-debug vm-suspend zoo
	$(STRICT) all unit
	set -e; linted=$$(/usr/bin/python3 tests/support/results.py); mkdir -p "$${linted%/*}"; \
		test -e "$$linted" || { tools/lint; touch "$$linted"; }
	$(PYTEST) --full --resume $(PYTEST_FLAGS)

lint: ## run the linters and the type checks
	tools/install-deps build vm lint test
	$(STRICT) all
	tools/lint

demo: ## profile sqlite3 through the module in a guest, and draw build/demo/sqlite3.html
	tools/install-deps build vm demo
	$(MAKE) -s -j$(JOBS) all
	mkdir -p $(BUILD)/demo
	cd $(BUILD)/demo && $(CURDIR)/tests/vm/run --timeout 600 -- \
		../pyroprof record --source module -F 499 -o sqlite3.html -- \
		sqlite3 /tmp/orders.db '.read $(CURDIR)/tests/workloads/orders.sql'
	@echo "Open $(abspath $(BUILD))/demo/sqlite3.html in a browser."

BENCHES ?= start cost runtimes scale handler events agents
bench: ## measure our cost beside other profilers', natively and in guests; BENCHES picks some
	@test "$$(id -u)" = 0 || { echo "Only root may read a profiler's memory map" >&2; exit 1; }
	tools/install-deps build vm bench test
	$(MAKE) -s -j$(JOBS) all $(addprefix $(BUILD)/bench/,capture history replay)
	set -e; export DEBUGINFOD_URLS= LC_ALL=C.UTF-8; \
		for bench in $(BENCHES); do /usr/bin/python3 tests/bench/$$bench.py; done

bench-events: ## count the instructions that each profile type adds to an event, in a guest
	$(MAKE) bench BENCHES=events

unit: $(UNIT_TESTS)
	set -e; for test in $^; do $$test; done

$(BUILD)/unit/%: tests/unit/%.c $(filter-out %/main.o,$(OBJECTS))
	@mkdir -p $(@D)
	$(CC) $(COMPILE_FLAGS) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LIBS) -lcmocka

$(BUILD)/bench/capture: tests/bench/capture.c $(filter-out %/main.o,$(OBJECTS))
$(BUILD)/bench/history: tests/bench/history.c $(filter-out %/main.o,$(OBJECTS))
$(BUILD)/bench/replay: tests/bench/replay.c tests/bench/fleet.c $(OBJECTS)
$(BUILD)/mutate/taper: tests/fuzz/taper.c $(OBJECTS)
$(addprefix $(BUILD)/bench/,capture history replay) $(BUILD)/mutate/taper:
	@mkdir -p $(@D)
	$(CC) $(COMPILE_FLAGS) $(CFLAGS) $(LDFLAGS) -o $@ $^ -Wl,--as-needed $(LIBS) \
		$$(sed -n 's/^WRAPPER(\(.*\));/-Wl,--wrap=\1/p' $<)

# An archive, so that a target may include a source file in place of its object.
$(BUILD)/daemon.a: $(filter-out %/main.o,$(OBJECTS))
	rm -f $@
	$(AR) rcs $@ $^

$(BUILD)/mutate/%: tests/fuzz/fuzz_%.c tests/fuzz/mutate.c $(BUILD)/daemon.a
	@mkdir -p $(@D)
	$(CC) $(COMPILE_FLAGS) $(CFLAGS) $(LDFLAGS) -o $@ $^ -Wl,--as-needed $(LIBS)

$(BUILD)/libfuzzer/%: tests/fuzz/fuzz_%.c $(BUILD)/daemon.a
	@mkdir -p $(@D)
	$(CC) $(COMPILE_FLAGS) $(CFLAGS) -fsanitize=fuzzer -o $@ $^ -Wl,--as-needed $(LIBS)

fuzzers: ## build build/fuzz/libfuzzer/, with ASan and UBSan
	$(MAKE) -j$(JOBS) BUILD=build/fuzz CC=clang CPPFLAGS=-DUNDER_ASAN \
		CFLAGS='-O1 -g -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all' \
		$(patsubst tests/fuzz/fuzz_%.c,build/fuzz/libfuzzer/%,$(wildcard tests/fuzz/fuzz_*.c))

print-flags:
	@echo $(subst ',,$(subst ",\",$(COMPILE_FLAGS)))
