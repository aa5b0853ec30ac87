// SPDX-License-Identifier: Apache-2.0
/* What a sink does with each of its server's answers, against a fake that stores what it takes. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>

#include "model/labels.h"
#include "sink/http.h"
#include "sink/sink.h"
#include "sink/slice_profile.h"

#include <cmocka.h>

#define SERIES 6
#define PER_SERIES 10
#define SAMPLES ((size_t)SERIES * PER_SERIES)
#define COLUMNS 2
#define SAMPLE_SIZE 1000
#define START_NS (1000 * NS_PER_SEC)

static struct server {
	enum send_status (*decide)(const struct slice *slice, struct send_result *result);
	unsigned int stored[COLUMNS][SAMPLES], refused[COLUMNS][SAMPLES], requests;
	bool is_slow;
	size_t most_labels;
	uint64_t times[SAMPLES]; /* of the request that began at each sample */
} server;

static struct batch *batch;
static struct profile *profile;
static struct sink_config config = { .max_samples = SAMPLES,
				     .max_request_size = MIB,
				     .max_depth = 8,
				     .retry = { { NS_PER_SEC, 8 * NS_PER_SEC }, 3, true },
				     .max_connections = 4 };

static void mark(unsigned int counts[COLUMNS][SAMPLES], const struct slice *slice)
{
	for (size_t column = 0; column < COLUMNS; column++) {
		for (size_t i = slice->first; i < slice->end; i++)
			counts[column][i] += !slice->column || slice->column == column + 1;
	}
}

static void fake_encode(const struct sink_config *sink, struct request *request)
{
	(void)sink;
	vec_push(&request->body, 0);
	request->size = (request->slice.end - request->slice.first) * SAMPLE_SIZE;
}

static void fake_send(struct sink_session *session, struct request *const *requests, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		const struct slice *slice = &requests[i]->slice;
		struct slice_profile *sent = slice_for_server(slice, session->config, NULL);
		struct send_result *result = &requests[i]->result;

		server.requests++;
		result->status = server.decide(slice, result);
		if (result->status == SEND_OK) {
			mark(server.stored, slice);
			server.times[slice->first] = sent->compact.tables.time_nanos;
		}
		slice_profile_free(sent);
	}
	/* A server this slow gets several requests at a time. */
	if (server.is_slow)
		nanosleep(&(struct timespec){ 0, 90 * NS_PER_MS }, NULL);
}

static size_t fake_count_columns(const Pprof__Profile *message)
{
	return message->n_sample_type;
}

static const struct sink_kind whole_rows = { .encode = fake_encode, .send = fake_send };
static const struct sink_kind by_column = { .count_columns = fake_count_columns,
					    .encode = fake_encode,
					    .send = fake_send };

static const struct sink_kind refusing_whole = { .refuses_whole = true,
						 .encode = fake_encode,
						 .send = fake_send };

static int set_up(void **state)
{
	static const char *const others[] = { "app", LABEL_CONTAINER_ID, LABEL_POD, "replicaset",
					      "zone" };

	(void)state;
	server = (struct server){ 0 };
	config.kind = &whole_rows;
	config.series_per_request = 1;
	config.max_samples = SAMPLES;
	profile = profile_new_of(TYPE_BLOCK, 1);
	profile_set_time(profile, START_NS, 300 * NS_PER_MS);
	for (size_t i = 0; i < SAMPLES; i++) {
		struct profile_label labels[1 + ARRAY_SIZE(others)] = {
			{ .key = PROFILE_LABEL_SERVICE }
		};
		char service[8], function[8];
		uint64_t location;

		snprintf(service, sizeof(service), "s%zu", i / PER_SERIES);
		snprintf(function, sizeof(function), "f%zu", i);
		labels[0].text = service;
		for (size_t j = 0; j < ARRAY_SIZE(others); j++)
			labels[1 + j] = (struct profile_label){ .key = others[j], .text = "x" };
		location = profile_add_location(profile, 0, 0,
						&(struct profile_line){ .name = function }, 1);
		profile_add_sample(profile, &location, 1, (int64_t[]){ 1, 5 },
				   profile_add_labels(profile, labels, ARRAY_SIZE(labels)));
	}
	batch = batch_import(profile_message(profile), true);
	return 0;
}

static int tear_down(void **state)
{
	(void)state;
	batch_release(batch);
	profile_free(profile);
	return 0;
}

/* With @forgets, each wait ends in a new sink, as after a reload or a restart. Returns the waits.
 */
static unsigned int deliver(const struct sink_kind *kind, bool forgets)
{
	const bool never = false;
	struct sink *sink;
	unsigned int waits = 0;
	range_set done = { 0 };

	config.kind = kind;
	sink = sink_new(&config, &never);
	while (!batch_is_done(batch, &done)) {
		struct send_step step = sink_step(sink, batch, &done);

		vec_for_each(receipt, &step.receipts) {
			ranges_add(&done, receipt->offsets);
			if (receipt->refused)
				mark(server.refused, &receipt->slice);
		}
		vec_free(&step.receipts);
		waits += !!step.wait_ns;
		assert_true(server.requests < 1000);
		if (step.wait_ns && forgets) {
			sink_free(sink);
			sink = sink_new(&config, &never);
		}
	}
	sink_free(sink);
	vec_free(&done);
	return waits;
}

static void assert_each_once(size_t first_refused, size_t end_refused)
{
	for (size_t column = 0; column < COLUMNS; column++) {
		for (size_t i = 0; i < SAMPLES; i++) {
			bool refused = i >= first_refused && i < end_refused;

			assert_int_equal(server.stored[column][i], !refused);
			assert_int_equal(server.refused[column][i], refused);
		}
	}
}

static enum send_status fail_every_fourth(const struct slice *slice, struct send_result *result)
{
	(void)slice, (void)result;
	return server.requests % 4 ? SEND_OK : SEND_UNAVAILABLE;
}

static void test_what_was_taken_beside_a_failure_is_not_sent_again(void **state)
{
	(void)state;
	server.decide = fail_every_fourth;
	server.is_slow = true;
	assert_true(deliver(&by_column, true) > 0);
	assert_each_once(0, 0);
}

static enum send_status throttle_second_column(const struct slice *slice,
					       struct send_result *result)
{
	(void)result;
	return slice->column == 2 && server.requests % 2 ? SEND_THROTTLED : SEND_OK;
}

static void test_a_throttled_column_repeats_no_other(void **state)
{
	(void)state;
	server.decide = throttle_second_column;
	assert_int_equal(deliver(&by_column, true), SERIES);
	assert_each_once(0, 0);
}

static enum send_status put_one_over_its_quota(const struct slice *slice,
					       struct send_result *result)
{
	(void)result;
	if (slice->first / PER_SERIES != 1)
		return SEND_OK;
	return http_status_in(
		"limit of 1.0 GiB/day reached for usage group s1, next reset at noon");
}

static void test_a_service_over_its_quota_holds_up_no_other(void **state)
{
	(void)state;
	server.decide = put_one_over_its_quota;
	assert_int_equal(deliver(&whole_rows, false), 0);
	assert_int_equal(server.requests, SERIES);
	assert_each_once(PER_SERIES, 2 * (size_t)PER_SERIES);
}

static enum send_status find_it_too_old(const struct slice *slice, struct send_result *result)
{
	(void)slice, (void)result;
	return http_status_in("profile with labels '{}' is outside of ingestion window");
}

static void test_a_profile_that_is_too_old_is_refused_in_one_request(void **state)
{
	(void)state;
	server.decide = find_it_too_old;
	deliver(&whole_rows, false);
	assert_int_equal(server.requests, 1);
	assert_each_once(0, SAMPLES);
}

static enum send_status take_three_samples(const struct slice *slice, struct send_result *result)
{
	(void)result;
	return slice->end - slice->first > 3 ? SEND_TOO_LARGE : SEND_OK;
}

static void test_parts_of_a_series_have_their_own_milliseconds(void **state)
{
	size_t parts = 0;

	(void)state;
	server.decide = take_three_samples;
	assert_int_equal(deliver(&whole_rows, false), 0);
	assert_each_once(0, 0);
	for (size_t i = 0; i < SAMPLES; i++) {
		parts += !!server.times[i];
		if (i % PER_SERIES == 0)
			assert_int_equal(server.times[i] / NS_PER_MS, START_NS / NS_PER_MS);
		for (size_t j = i - i % PER_SERIES; server.times[i] && j < i; j++)
			assert_int_not_equal(server.times[i] / NS_PER_MS,
					     server.times[j] / NS_PER_MS);
	}
	assert_true(parts >= 4 * (size_t)SERIES);
}

/* It adds two labels of its own. */
static enum send_status limit_labels(const struct slice *slice, struct send_result *result)
{
	pair_list labels = slice_labels(slice, slice->first, &config);
	size_t count = labels.len + 2;
	char message[80];

	snprintf(message, sizeof(message),
		 "profile series '{a=\"7\"}' has %zu label names; limit %zu", count,
		 server.most_labels);
	result->excess_labels = http_excess_labels(message);
	if (count <= server.most_labels) {
		assert_int_equal(count, server.most_labels);
		assert_non_null(pairs_get(&labels, LABEL_POD));
		assert_non_null(pairs_get(&labels, "zone"));
		assert_null(pairs_get(&labels, "replicaset"));
	}
	vec_free(&labels);
	return count > server.most_labels ? http_status_in(message) : SEND_OK;
}

static void test_our_optional_labels_go_first(void **state)
{
	(void)state;
	server.decide = limit_labels;
	server.most_labels = 7;
	assert_int_equal(deliver(&whole_rows, false), 0);
	assert_int_equal(server.requests, SERIES + 1);
	assert_each_once(0, 0);
}

static void test_a_limit_that_no_shedding_meets_is_a_refusal(void **state)
{
	(void)state;
	server.decide = limit_labels;
	server.most_labels = 3;
	deliver(&whole_rows, false);
	assert_each_once(0, SAMPLES);
}

static enum send_status take_all(const struct slice *slice, struct send_result *result)
{
	(void)result;
	assert_true(!slice_has_several_series(slice) ||
		    (slice->first % PER_SERIES == 0 && slice->end % PER_SERIES == 0));
	return SEND_OK;
}

static void test_only_whole_series_share_a_request(void **state)
{
	(void)state;
	server.decide = take_all;
	config.series_per_request = SERIES;
	config.max_samples = 4 * (size_t)PER_SERIES;
	deliver(&refusing_whole, false);
	assert_int_equal(server.requests, SERIES / 2);
	assert_each_once(0, 0);
}

static enum send_status refuse_fifth_series(const struct slice *slice, struct send_result *result)
{
	size_t bad = 4 * (size_t)PER_SERIES;

	(void)result;
	return slice->first <= bad && bad < slice->end ? SEND_REFUSED : SEND_OK;
}

static void test_a_refused_series_takes_no_other_with_it(void **state)
{
	size_t group = 3 * (size_t)PER_SERIES;

	(void)state;
	server.decide = refuse_fifth_series;
	config.series_per_request = 3;
	assert_int_equal(deliver(&refusing_whole, false), 0);
	assert_int_equal(server.requests, 2 + 3);
	assert_each_once(4 * (size_t)PER_SERIES, 5 * (size_t)PER_SERIES);
	/* With the refused request's time, a server that kept a part of that drops the repeat. */
	assert_int_equal(server.times[group + 2 * (size_t)PER_SERIES], server.times[group]);
}

static void test_a_refusal_that_may_be_partial_is_not_sent_again(void **state)
{
	(void)state;
	server.decide = refuse_fifth_series;
	config.series_per_request = 3;
	deliver(&whole_rows, false);
	assert_int_equal(server.requests, 2);
	assert_each_once(3 * (size_t)PER_SERIES, SAMPLES);
}

static enum send_status take_two_series(const struct slice *slice, struct send_result *result)
{
	(void)result;
	return slice->end - slice->first > 2 * (size_t)PER_SERIES ? SEND_TOO_LARGE : SEND_OK;
}

/* The server drops a repeat only if its nanosecond is the same. */
static void test_a_series_has_one_time_however_its_request_is_cut(void **state)
{
	uint64_t joined[2];

	(void)state;
	config.series_per_request = 3;
	server.decide = take_all;
	deliver(&refusing_whole, false);
	joined[0] = server.times[0];
	joined[1] = server.times[SAMPLES / 2];
	assert_int_not_equal(joined[0], joined[1]);
	server = (struct server){ .decide = take_two_series };
	deliver(&refusing_whole, false);
	for (size_t i = 0; i < SAMPLES; i += PER_SERIES)
		assert_int_equal(server.times[i], joined[i >= SAMPLES / 2]);
}

static enum send_status refuse_joined(const struct slice *slice, struct send_result *result)
{
	(void)result;
	return slice_has_several_series(slice) ? SEND_REFUSED : SEND_OK;
}

static void test_concurrent_refusals_are_each_split_at_once(void **state)
{
	(void)state;
	server.decide = refuse_joined;
	server.is_slow = true;
	config.series_per_request = 2;
	config.max_samples = 2 * SAMPLES;
	deliver(&refusing_whole, false);
	assert_int_equal(server.requests, SERIES / 2 + SERIES);
	assert_each_once(0, 0);
}

static void test_joined_series_survive_failures_of_concurrent_requests(void **state)
{
	(void)state;
	server.decide = fail_every_fourth;
	server.is_slow = true;
	config.series_per_request = 2;
	config.max_samples = 2 * SAMPLES;
	deliver(&by_column, true);
	assert_true(server.requests > SERIES / 2 * COLUMNS);
	assert_each_once(0, 0);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(test_what_was_taken_beside_a_failure_is_not_sent_again),
		TEST(test_a_throttled_column_repeats_no_other),
		TEST(test_a_service_over_its_quota_holds_up_no_other),
		TEST(test_a_profile_that_is_too_old_is_refused_in_one_request),
		TEST(test_parts_of_a_series_have_their_own_milliseconds),
		TEST(test_our_optional_labels_go_first),
		TEST(test_a_limit_that_no_shedding_meets_is_a_refusal),
		TEST(test_only_whole_series_share_a_request),
		TEST(test_a_refused_series_takes_no_other_with_it),
		TEST(test_a_refusal_that_may_be_partial_is_not_sent_again),
		TEST(test_a_series_has_one_time_however_its_request_is_cut),
		TEST(test_concurrent_refusals_are_each_split_at_once),
		TEST(test_joined_series_survive_failures_of_concurrent_requests),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
