// SPDX-License-Identifier: Apache-2.0
/* Lists of CPUs, and the sizes of rings on hosts that have many. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "source/ring_size.h"

/* Last, because it has a macro called fail(). */
#include <cmocka.h>

#define GIB ((uint64_t)1 << 30)

static const struct source_config defaults = { .period_ns = NS_PER_SEC / SOURCE_DEFAULT_HZ,
					       .stack_size = SOURCE_DEFAULT_STACK_SIZE,
					       .types = TYPE_BIT(TYPE_CPU) };

static int parse_among_512(const char *text, struct cpus *cpus, struct error *error)
{
	struct cpus existing = { 0 };

	memset(existing.bits, 0xff, 512 / 8);
	return cpus_parse("cpus", text, &existing, cpus, error);
}

static void lists_are_read_as_the_kernel_reads_them(void **state)
{
	static const char *const cases[][2] = {
		{ "0", "0" },		{ "8, 0-3,2 ,4\n", "0-4,8" },	 { "7,8", "7-8" },
		{ "500-N", "500-511" }, { "1-12:2/5", "1-2,6-7,11-12" }, { "all", "0-8191" },
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct cpus cpus = { 0 };
		struct error error;
		char *list;

		assert_int_equal(parse_among_512(cases[i][0], &cpus, &error), 0);
		list = cpus_format(&cpus);
		assert_string_equal(list, cases[i][1]);
		free(list);
	}
}

static void bad_lists_and_absent_cpus_are_refused(void **state)
{
	static const char *const malformed[] = { "",	"(null)",  "1-",      "-1",	"3-1",
						 "1,",	"1,,2",	   "1 2",     "0x3",	"1.5",
						 "1:2", "0-7:0/2", "0-7:3/2", "0-7:1/0" };
	static const char *const absent[] = { "512", "0-512", "4294967296",
					      "0-99999999999999999999:1/99999999999999999999" };
	struct cpus cpus = { 0 };
	struct error error;

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(malformed); i++) {
		assert_int_equal(parse_among_512(malformed[i], &cpus, &error), -1);
		assert_non_null(strstr(error.text, "cpus takes all, or a list"));
	}
	for (size_t i = 0; i < ARRAY_SIZE(absent); i++) {
		assert_int_equal(parse_among_512(absent[i], &cpus, &error), -1);
		assert_non_null(strstr(error.text, "this host lacks (it has 0-511)"));
	}
}

static void rings_of_512_cpus_take_256_mib_at_any_rate(void **state)
{
	const struct host_size host = { 512, 2048 * GIB };
	struct source_config most = defaults;

	(void)state;
	most.types = TYPES_SAMPLED;
	most.period_ns = PYROPROF_MIN_PERIOD_NS;
	assert_int_equal(512 * ring_size_of_module(&defaults, host), 256 * MIB);
	assert_int_equal(512 * ring_size_of_module(&most, host), 256 * MIB);
	assert_int_equal(512 * ring_size_of_perf(&most, host), 256 * MIB);
	assert_int_equal(ring_size_of_sideband(host), 128 * KIB);
}

static void rings_have_a_floor_and_hold_the_largest_record(void **state)
{
	const struct host_size host = { 4096, 2048 * GIB };
	struct source_config deep = defaults;

	(void)state;
	assert_int_equal(ring_size_of_module(&defaults, host), 512 * KIB);
	assert_int_equal(ring_size_of_perf(&defaults, host), 512 * KIB);
	assert_int_equal(ring_size_of_sideband(host), 128 * KIB);
	deep.stack_size = MIB;
	assert_int_equal(ring_size_of_module(&deep, host), 2 * MIB);
}

static void small_hosts_and_chosen_sizes_are_not_cut(void **state)
{
	const struct host_size small = { 8, 32 * GIB }, large = { 512, 2048 * GIB };
	struct source_config config = defaults;

	(void)state;
	assert_int_equal(ring_size_of_module(&config, small), MIB);
	assert_int_equal(ring_size_of_perf(&config, small), 4 * MIB);
	assert_int_equal(ring_size_of_sideband(small), 256 * KIB);
	config.ring_size = 3 * MIB;
	assert_int_equal(ring_size_of_module(&config, large), 4 * MIB);
	assert_int_equal(ring_size_of_perf(&config, large), 4 * MIB);
}

static void two_sessions_fit_the_modules_limit_on_a_host_with_little_memory(void **state)
{
	const struct host_size host = { 16, GIB };
	struct source_config config = defaults;

	(void)state;
	config.period_ns = PYROPROF_MIN_PERIOD_NS;
	assert_true(ring_size_of_module(&config, host) * host.cpus * 2 <=
		    GIB / PYROPROF_RAM_DIVISOR);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(lists_are_read_as_the_kernel_reads_them),
		cmocka_unit_test(bad_lists_and_absent_cpus_are_refused),
		cmocka_unit_test(rings_of_512_cpus_take_256_mib_at_any_rate),
		cmocka_unit_test(rings_have_a_floor_and_hold_the_largest_record),
		cmocka_unit_test(small_hosts_and_chosen_sizes_are_not_cut),
		cmocka_unit_test(two_sessions_fit_the_modules_limit_on_a_host_with_little_memory),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
