// SPDX-License-Identifier: Apache-2.0
/* A summary that follows a state directory, as its daemon adds, moves and removes files. */
#include <ftw.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "base/atomic_file.h"
#include "pprof/pprof.h"
#include "pprof/times.h"
#include "report/summary.h"

#include <cmocka.h>

#define START INT64_C(1767225600) /* 2026-01-01T00:00:00Z */

static char *directory;
static struct summary *summary;
static struct summary_table table;

static int set_up(void **state)
{
	(void)state;
	directory = mkdtemp(xasprintf("%s/pyroprof-XXXXXX", getenv("TMPDIR") ?: "/tmp"));
	summary = summary_new(&(struct summary_options){ 0 });
	return !directory || chdir(directory) || mkdir("spool", S_IRWXU) ||
	       mkdir("archive", S_IRWXU) || setenv("XDG_CACHE_HOME", directory, true);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
	(void)status, (void)kind, (void)walk;
	return remove(path);
}

static int tear_down(void **state)
{
	int result = nftw(directory, remove_entry, 8, FTW_DEPTH | FTW_PHYS);

	(void)state;
	summary_table_free(&table);
	summary_free(summary);
	free(directory);
	return result;
}

static const char *path_of(const char *folder, int minute)
{
	static char path[128];

	snprintf(path, sizeof(path), "%s/%010d-20260101T00%02d00.000Z-60000ms.pb.gz", folder,
		 minute + 1, minute);
	return path;
}

/* In the minute, `steady` has 10 in each second, and `bursty` has 500 in each of two. */
static void write_minute(const char *folder, int minute)
{
	struct profile *profile = profile_new_of(TYPE_CPU, 10);
	int64_t first = START + (int64_t)minute * 60;
	struct profile_label steady[] = { { .key = PROFILE_LABEL_SERVICE, .text = "steady" } };
	struct profile_label bursty[] = {
		{ .key = PROFILE_LABEL_SERVICE, .text = "bursty" },
		{ .key = PROFILE_LABEL_TIME,
		  .number = time_run_label((struct time_run){ first + 7, 2, 1 }) },
	};
	byte_vec bytes = { 0 };
	struct error error;

	profile_set_time(profile, first * (int64_t)NS_PER_SEC, 60 * NS_PER_SEC);
	profile_add_sample(profile, NULL, 0, (int64_t[]){ 60, 600 },
			   profile_add_labels(profile, steady, 1));
	profile_add_sample(profile, NULL, 0, (int64_t[]){ 100, 1000 },
			   profile_add_labels(profile, bursty, 2));
	pprof_encode(&bytes, profile_message(profile));
	assert_int_equal(atomic_file_write(path_of(folder, minute), bytes.at, bytes.len, &error),
			 0);
	vec_free(&bytes);
	profile_free(profile);
}

/* Returns how many files were new. */
static size_t list(void)
{
	struct inputs inputs = { .left_out = ~TYPE_BIT(TYPE_CPU) };
	struct error error;

	assert_int_equal(inputs_add(&inputs, directory, &error), 0);
	summary_set_inputs(summary, &inputs);
	inputs_free(&inputs);
	return summary_state(summary)->files_left;
}

static void read_table(struct summary_query query)
{
	struct error error;

	assert_int_equal(summary_read_all(summary, &error), 0);
	summary_table_free(&table);
	summary_table(summary, query, &table);
}

#define assert_about(value, expected) assert_int_equal((int64_t)((value) + 0.5), expected)

static void buckets_keep_totals_and_peaks_and_tell_gaps(void **state)
{
	(void)state;
	write_minute("archive", 0);
	write_minute("archive", 2);
	list();
	read_table((struct summary_query){ .buckets = 6, .series = 1 });
	assert_int_equal(table.step, 30);
	assert_string_equal(summary_label(summary, table.series.at->group, 0), "bursty");
	for (size_t i = 0; i < 6; i++) {
		assert_about(table.covered[i], i / 2 == 1 ? 0 : 30);
		assert_about(table.series.at->values[i], i % 4 ? 0 : 1000);
		assert_about(table.rest.values[i], i / 2 == 1 ? 0 : 300);
	}
	assert_about(table.all.peaks[4], 510);
	assert_about(table.coarse_share * 3200, 1200);

	read_table((struct summary_query){
		.range = { (START + 128) * NS_PER_SEC, (START + 131) * NS_PER_SEC },
		.buckets = 100 });
	assert_int_equal(table.buckets, 3);
	assert_about(table.all.values[0], 510);
	assert_about(table.all.total, 530);
}

static void each_interval_is_read_once_and_forgotten_when_it_goes(void **state)
{
	const struct summary_query whole = { .buckets = 1 };

	(void)state;
	write_minute("spool", 0);
	assert_int_equal(list(), 1);
	read_table(whole);
	write_minute("archive", 0);
	unlink(path_of("spool", 0));
	write_minute("spool", 1);
	assert_int_equal(list(), 1);
	read_table(whole);
	assert_about(table.all.total, 3200);

	write_minute("spool", 2);
	unlink(path_of("archive", 0));
	assert_int_equal(list(), 1);
	unlink(path_of("spool", 2));
	read_table(whole);
	assert_int_equal(table.start, START + 60);
	assert_about(table.all.total, 1600);
}

static void damaged_file_fails_once_and_leaves_a_gap(void **state)
{
	struct error error;

	(void)state;
	for (int minute = 0; minute < 3; minute++)
		write_minute("spool", minute);
	assert_int_equal(truncate(path_of("spool", 1), 30), 0);
	list();
	assert_int_equal(summary_read_all(summary, &error), -1);
	assert_non_null(strstr(error.text, path_of("spool", 1)));
	assert_int_equal(list(), 1);
	read_table((struct summary_query){ .buckets = 3 });
	assert_about(table.covered[1], 0);
	assert_about(table.all.total, 3200);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(buckets_keep_totals_and_peaks_and_tell_gaps),
		TEST(each_interval_is_read_once_and_forgotten_when_it_goes),
		TEST(damaged_file_fails_once_and_leaves_a_gap),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
