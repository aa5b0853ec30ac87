// SPDX-License-Identifier: Apache-2.0
/* The spool's quota and its cursors, in a directory of their own. */
#include <fcntl.h>
#include <ftw.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "export/cursor.h"
#include "store/spool.h"
#include "sink/kind.h"

#include <cmocka.h>

#define BLOCK (4 * KIB)
#define FILES 20 /* of one block, that the quota holds */

static char *directory;
static struct spool spool;
static struct consumer consumer;
static struct config config;

static struct sink_config sink;

static void name_sink(const char *name, const char *url)
{
	static const struct sink_kind kind = { .name = "server" };

	sink = (struct sink_config){ .kind = &kind, .name = name, .destination = url };
}

static int set_up(void **state)
{
	struct error error;

	(void)state;
	directory = mkdtemp(xasprintf("%s/pyroprof-XXXXXX", getenv("TMPDIR") ?: "/tmp"));
	if (!directory || spool_open(&spool, directory, &error))
		return -1;
	spool.quota = FILES * BLOCK;
	spool.keep_ns = UINT64_MAX;
	consumer = (struct consumer){ .name = "one", .sequence = 1 };
	vec_push(&spool.consumers, &consumer);
	name_sink("one", "http://one");
	vec_push(&config.sinks, &sink);
	return 0;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
	(void)status, (void)type, (void)place;
	return remove(path);
}

static int tear_down(void **state)
{
	int result;

	(void)state;
	spool_close(&spool);
	vec_free(&config.sinks);
	result = nftw(directory, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
	free(directory);
	return result;
}

/* Its comments are random, so it takes about @noise bytes even when compressed. */
static struct profile *make_profile(size_t noise)
{
	struct profile *profile = profile_new_of(TYPE_CPU, 1);
	static unsigned int seed;

	profile_set_time(profile, (int64_t)now_ns(), NS_PER_SEC);
	for (size_t i = 0; i < noise / 4; i++) {
		char text[16];

		snprintf(text, sizeof(text), "%08x", rand_r(&seed));
		profile_add_comment(profile, text);
	}
	return profile;
}

static void add(size_t count, size_t noise)
{
	while (count--) {
		struct profile *profile = make_profile(noise);

		spool_add(&spool, store_next_file(&spool.store, profile_tables(profile), TYPE_CPU),
			  profile_compact(profile));
		profile_free(profile);
	}
}

static void refuse(size_t count)
{
	while (count--) {
		struct profile *profile = make_profile(0);
		struct error error;

		assert_int_equal(
			spool_set_aside(&spool, "one", profile_compact(profile), TYPE_CPU, &error),
			0);
		profile_free(profile);
		consumer.sequence++;
	}
}

static void test_refused_profiles_may_use_all_that_is_free(void **state)
{
	(void)state;
	add(15, 0);
	refuse(15);
	assert_int_equal(spool.refused_size, 15 * BLOCK);
	assert_int_equal(spool.store.size, 5 * BLOCK);
	assert_int_equal(consumer.dropped, 0);
}

static void test_at_the_quota_a_backlog_goes_last_and_each_loss_counts(void **state)
{
	(void)state;
	add(4, 0);
	refuse(4);
	add(FILES - 4, 0);
	assert_int_equal(consumer.dropped, 0);
	add(4, 0);
	assert_int_equal(consumer.dropped, 4);
	assert_int_equal(spool.refused_size, 0);
	assert_int_equal(spool_backlog(&spool, consumer.sequence), FILES);
	add(3, 0);
	assert_int_equal(consumer.dropped, 7);
}

static void test_an_oversized_interval_holds_up_no_other(void **state)
{
	struct spooled spooled;

	(void)state;
	add(1, 0);
	add(1, (size_t)2 * FILES * BLOCK);
	add(2, 0);
	assert_int_equal(spool.store.files.len, 3);
	for (; spool_backlog(&spool, consumer.sequence); consumer.sequence++) {
		spooled = spool_get(&spool, consumer.sequence);
		assert_int_equal(spooled.sequence, consumer.sequence);
		assert_int_equal(!spooled.path, spooled.sequence == 2);
		spooled_free(&spooled);
	}
	assert_int_equal(consumer.sequence, 5);
	add(1, 0);
	assert_int_equal(spool.unwritten.len + consumer.dropped, 0);
}

static void test_a_full_spool_can_be_set_aside(void **state)
{
	(void)state;
	add(FILES * 2 / 3, 0);
	assert_int_equal(spool_set_all_aside(&spool, "one", UINT64_MAX), FILES * 2 / 3);
	consumer.sequence = spool.store.next_sequence;
	add(1, 0);
	assert_int_equal(spool.refused_size, FILES * 2 / 3 * BLOCK);
	assert_int_equal(consumer.dropped, 0);
}

static void save_cursor(void)
{
	struct sink_cursor cursor;

	cursor_open(&cursor, &spool.store, &config, &sink);
	cursor.sequence = 6;
	for (size_t first = 0; first < 50; first += 10)
		ranges_add(&cursor.done, (struct offset_range){ first, first + 1 });
	cursor_save(&cursor);
	cursor.sequence = 7;
	cursor.done.len = 0;
	ranges_add(&cursor.done, (struct offset_range){ 8, 9 });
	ranges_add(&cursor.done, (struct offset_range){ 0, 3 });
	cursor_save(&cursor);
	cursor_close(&cursor);
}

static void assert_cursor(enum cursor_state found)
{
	const struct offset_range done[] = { { 0, 3 }, { 8, 9 } };
	struct sink_cursor cursor;

	assert_int_equal(cursor_open(&cursor, &spool.store, &config, &sink), found);
	if (found == CURSOR_KNOWN) {
		assert_int_equal(cursor.sequence, 7);
		assert_int_equal(cursor.done.len, ARRAY_SIZE(done));
		assert_memory_equal(cursor.done.at, done, sizeof(done));
		cursor_save(&cursor);
	}
	cursor_close(&cursor);
}

static void empty(const char *name)
{
	assert_int_equal(close(openat(spool.store.fd, name, O_WRONLY | O_TRUNC)), 0);
}

static void test_a_cursor_survives_the_loss_of_one_of_its_files(void **state)
{
	(void)state;
	save_cursor();
	assert_cursor(CURSOR_KNOWN);
	empty("one.cursor");
	assert_cursor(CURSOR_KNOWN);
	unlinkat(spool.store.fd, "one.cursor", 0);
	assert_cursor(CURSOR_KNOWN);
	empty("one.cursor");
	empty("one.backup");
	assert_cursor(CURSOR_LOST);
}

static void test_a_cursor_follows_its_destination_to_a_new_name(void **state)
{
	(void)state;
	save_cursor();
	name_sink("other", "http://other");
	assert_cursor(CURSOR_NEW);
	name_sink("renamed", "http://one");
	assert_cursor(CURSOR_KNOWN);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(test_refused_profiles_may_use_all_that_is_free),
		TEST(test_at_the_quota_a_backlog_goes_last_and_each_loss_counts),
		TEST(test_an_oversized_interval_holds_up_no_other),
		TEST(test_a_full_spool_can_be_set_aside),
		TEST(test_a_cursor_survives_the_loss_of_one_of_its_files),
		TEST(test_a_cursor_follows_its_destination_to_a_new_name),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
