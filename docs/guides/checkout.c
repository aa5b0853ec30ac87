// SPDX-License-Identifier: Apache-2.0
/*
 * The service that the guides profile. It has one fault for each of them to find: price_cart() is
 * slow, charge_card() holds a lock while it waits, remember_session() leaks, and with -DRELEASE=2
 * parse_request() does five times the work.
 *
 *   checkout            serves orders on four threads, until it is killed
 *   checkout --bench N  handles N orders, with no payments, and exits
 */
#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#ifndef RELEASE
#define RELEASE 1
#endif

#define WORKERS 4
#define PAYMENT_MS 25
#define FRAME __attribute__((noinline, noclone))
#define NO_TAIL_CALL() __asm__ volatile("" ::: "memory")

/* A macro, since an inlined function would have all the self time. */
#define COMPUTE(units)                                     \
	for (volatile int i = 0; i < (units)*20000; i++) { \
	}

static pthread_mutex_t ledger_lock = PTHREAD_MUTEX_INITIALIZER;

/* Storing a pointer here keeps the compiler from removing its allocation. */
static void *volatile last_block;

FRAME void parse_request(void)
{
	COMPUTE(RELEASE == 1 ? 3 : 15);
}

FRAME void price_cart(void)
{
	COMPUTE(10);
}

FRAME void render_receipt(void)
{
	void *page = malloc(64 << 10);

	last_block = page;
	COMPUTE(1);
	free(page);
}

FRAME void remember_session(void)
{
	last_block = malloc(4096);
}

FRAME void call_gateway(void)
{
	poll(NULL, 0, PAYMENT_MS);
	NO_TAIL_CALL();
}

FRAME void charge_card(void)
{
	pthread_mutex_lock(&ledger_lock);
	call_gateway();
	pthread_mutex_unlock(&ledger_lock);
	NO_TAIL_CALL();
}

FRAME void handle_order(void)
{
	parse_request();
	price_cart();
	render_receipt();
	NO_TAIL_CALL();
}

FRAME void *serve(void *unused)
{
	for (;;) {
		remember_session();
		handle_order();
		charge_card();
	}
	return unused;
}

int main(int argc, char **argv)
{
	pthread_t thread;

	if (argc == 3 && !strcmp(argv[1], "--bench")) {
		for (long left = strtol(argv[2], NULL, 10); left > 0; left--)
			handle_order();
		return 0;
	}
	for (int i = 1; i < WORKERS; i++) {
		if (pthread_create(&thread, NULL, serve, NULL))
			return 1;
	}
	serve(NULL);
	return 0;
}
