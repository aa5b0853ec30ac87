// SPDX-License-Identifier: Apache-2.0
/* A scraper gets every count once, however often the sums begin again. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include "export/history.h"

/* Last, because it has a macro called fail(). */
#include <cmocka.h>

#define NEW_STACKS 9000 /* in each interval, beside one that is in all */
#define INTERVALS 12

static void add_interval(struct history *history, uint64_t number)
{
	struct profile *profile = profile_new_of(TYPE_FAULTS, 1);

	for (uint64_t i = 0; i <= NEW_STACKS; i++) {
		const struct profile_line line = { .name = i ? "rare" : "steady" };
		uint64_t id =
			profile_add_location(profile, 0, i ? number * NEW_STACKS + i : 0, &line, 1);

		profile_add_sample(profile, &id, 1, (int64_t[]){ 1 },
				   profile_add_labels(profile, NULL, 0));
	}
	history_add(history, TYPE_FAULTS, profile_message(profile));
	profile_free(profile);
}

static int64_t pull_change(struct history *history)
{
	struct profile *given =
		history_read(history, TYPE_FAULTS, NULL, &history->shared_marks[TYPE_FAULTS]);
	const Pprof__Profile *message = profile_message(given);
	int64_t total = 0;

	for (size_t i = 0; i < message->n_sample; i++)
		total += message->sample[i]->value[0];
	profile_free(given);
	return total;
}

/* As Alloy does: it subtracts what each address had at the last pull. */
static int64_t pull_totals(struct history *history, int64_t *had)
{
	struct history_mark mark = { 0 };
	struct profile *given = history_read(history, TYPE_FAULTS, NULL, &mark);
	const Pprof__Profile *message = profile_message(given);
	int64_t total = 0;

	for (size_t i = 0; i < message->n_sample; i++) {
		const Pprof__Sample *sample = message->sample[i];
		uint64_t address = message->location[sample->location_id[0] - 1]->address;
		int64_t *last = &had[(address >> 32) << 16 | (uint16_t)address];

		total += sample->value[0] - *last;
		*last = sample->value[0];
	}
	profile_free(given);
	vec_free(&mark.values);
	return total;
}

static void test_nothing_is_lost_or_repeated_when_a_sum_begins_again(void **state)
{
	int64_t *had = xzalloc((INTERVALS << 16) * sizeof(*had));
	struct history history;

	(void)state;
	history_init(&history);
	for (uint64_t number = 0; number < INTERVALS; number += 2) {
		add_interval(&history, number);
		add_interval(&history, number + 1);
		assert_int_equal(pull_change(&history), 2 * (NEW_STACKS + 1));
		assert_int_equal(pull_totals(&history, had), 2 * (NEW_STACKS + 1));
	}
	assert_true(history.epochs[TYPE_FAULTS] >= 3);
	history_free(&history);
	free(had);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_nothing_is_lost_or_repeated_when_a_sum_begins_again),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
