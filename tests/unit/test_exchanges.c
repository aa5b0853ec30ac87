// SPDX-License-Identifier: Apache-2.0
/* The pull endpoint's memory, with clients that never read their answers. */
#include <poll.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include "pull/exchanges.h"

/* Last, because it has a macro called fail(). */
#include <cmocka.h>

static void answer_with_10_mib(struct exchange *exchange)
{
	vec_reserve(&exchange->body, 10 * MIB);
	exchange->status = MHD_HTTP_OK;
}

/* Returns NULL if it is refused. */
static struct exchange *pull(struct exchanges *exchanges, struct error *error)
{
	struct exchange *exchange = xzalloc(sizeof(*exchange));

	exchange->exchanges = exchanges;
	exchange->is_profile = true;
	exchange_then(exchange, answer_with_10_mib, WORKER_SYMBOLIZE, 0);
	if (exchanges_submit(exchanges, exchange, error)) {
		exchange_free(exchange);
		return NULL;
	}
	while (!exchanges_take(exchanges))
		poll(NULL, 0, 1);
	return exchange;
}

static void unread_answers_hold_off_pulls_until_one_goes(void **state)
{
	struct exchanges exchanges;
	struct exchange *unread[7];
	struct error error;

	(void)state;
	assert_int_equal(exchanges_start(&exchanges, 100, &error), 0);
	for (size_t i = 0; i < ARRAY_SIZE(unread); i++)
		assert_non_null(unread[i] = pull(&exchanges, &error));
	assert_null(pull(&exchanges, &error));
	assert_non_null(strstr(error.text, "64 MiB"));
	exchange_free(unread[0]);
	assert_non_null(unread[0] = pull(&exchanges, &error));
	for (size_t i = 0; i < ARRAY_SIZE(unread); i++)
		exchange_free(unread[i]);
	exchanges_free(&exchanges);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(unread_answers_hold_off_pulls_until_one_goes),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
