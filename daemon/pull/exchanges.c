// SPDX-License-Identifier: Apache-2.0
#include "pull/exchanges.h"

#include <poll.h>
#include <sys/eventfd.h>

#define HELD_MAX_MIB 64
#define OVERLAP_MAX 32 /* pulls of one profile; the drain thread adds a sample to each */
#define KEPT_FOR_OTHERS 16 /* slots that profiles cannot take, so that /metrics still works */

void exchange_then(struct exchange *exchange, exchange_step *step, enum pull_worker worker,
		   uint64_t due)
{
	exchange->step = step;
	exchange->worker = worker;
	exchange->due = due ?: now_ns();
}

static struct exchange *first_due(struct exchanges *exchanges, enum pull_worker worker)
{
	struct exchange *first = NULL;

	vec_for_each(at, &exchanges->all) {
		struct exchange *exchange = *at;

		if (!exchange->running && !exchange->status && exchange->worker == worker &&
		    (!first || exchange->due < first->due))
			first = exchange;
	}
	return first;
}

static bool all_are_answered(struct exchanges *exchanges)
{
	vec_for_each(exchange, &exchanges->all) {
		if ((*exchange)->running || !(*exchange)->status)
			return false;
	}
	return true;
}

/* The caller holds the monitor, which is released while the step runs. */
static void run_step(struct exchanges *exchanges, struct exchange *exchange)
{
	enum pull_worker worker = exchange->worker;

	exchange->running = true;
	monitor_leave(&exchanges->monitor);
	exchange->step(exchange);
	if (exchange->status) {
		vec_free(&exchange->mark.values);
		exchange_hold(exchange, exchange->body.cap);
	}
	monitor_enter(&exchanges->monitor);
	exchange->running = false;
	if (exchange->status)
		eventfd_write(exchanges->doorbell, 1);
	if (exchange->worker != worker || exchanges->closing)
		pthread_cond_broadcast(&exchanges->monitor.changed);
}

static void *work(void *context)
{
	const struct pull_thread *worker = context;
	struct exchanges *exchanges = worker->exchanges;

	monitor_enter(&exchanges->monitor);
	while (!exchanges->closing || !all_are_answered(exchanges)) {
		struct exchange *next = first_due(exchanges, worker - exchanges->workers);

		if (next && (exchanges->closing || next->due <= now_ns()))
			run_step(exchanges, next);
		else
			monitor_wait(&exchanges->monitor, next ? next->due : NEVER);
	}
	monitor_leave(&exchanges->monitor);
	return NULL;
}

int exchanges_start(struct exchanges *exchanges, size_t most, struct error *error)
{
	*exchanges = (struct exchanges){ .most = most };
	monitor_init(&exchanges->monitor);
	exchanges->doorbell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (exchanges->doorbell < 0)
		return fail(error, "%m (raise ulimit -n)");
	for (struct pull_thread *worker = exchanges->workers;
	     exchanges->worker_count < WORKER_COUNT; worker++, exchanges->worker_count++) {
		int result;

		worker->exchanges = exchanges;
		result = pthread_create(&worker->thread, NULL, work, worker);
		if (result)
			return fail(error, "%s (raise the limit on tasks or memory)",
				    strerror(result));
		pthread_setname_np(worker->thread, "pyroprof-pull");
	}
	return 0;
}

void exchanges_close(struct exchanges *exchanges)
{
	monitor_enter(&exchanges->monitor);
	exchanges->closing = true;
	monitor_publish(&exchanges->monitor);
	while (exchanges->worker_count)
		pthread_join(exchanges->workers[--exchanges->worker_count].thread, NULL);
}

void exchanges_free(struct exchanges *exchanges)
{
	exchanges_close(exchanges);
	close_fd(&exchanges->doorbell);
	vec_free(&exchanges->all);
}

static bool overlap(const struct exchange *one, const struct exchange *other)
{
	return one->is_profile && other->is_profile && one->profile_type == other->profile_type &&
	       !strcmp(one->service_name ?: "", other->service_name ?: "");
}

static int check_room(struct exchanges *exchanges, const struct exchange *exchange,
		      struct error *error)
{
	size_t overlapping = 0;

	vec_for_each(other, &exchanges->all)
		overlapping += overlap(exchange, *other);
	if (overlapping >= OVERLAP_MAX)
		return fail(error, "%d pulls of that profile are under way (try again later)",
			    OVERLAP_MAX);
	if (exchanges->all.len + (exchange->is_profile ? KEPT_FOR_OTHERS : 0) >= exchanges->most)
		return fail(error, "%zu requests are under way (try again later)",
			    exchanges->all.len);
	return 0;
}

int exchanges_submit(struct exchanges *exchanges, struct exchange *exchange, struct error *error)
{
	int result;

	if (exchange->is_profile && exchanges_check_memory(exchanges, error))
		return -1;
	monitor_enter(&exchanges->monitor);
	result = exchanges->closing ? fail(error, "the endpoint is closing (try again later)")
				    : check_room(exchanges, exchange, error);
	if (!result)
		vec_push(&exchanges->all, exchange);
	monitor_publish(&exchanges->monitor);
	return result;
}

struct exchange *exchanges_take(struct exchanges *exchanges)
{
	struct exchange *taken = NULL;

	monitor_enter(&exchanges->monitor);
	for (size_t i = 0; !taken && i < exchanges->all.len; i++) {
		if (!exchanges->all.at[i]->running && exchanges->all.at[i]->status) {
			taken = exchanges->all.at[i];
			vec_remove(&exchanges->all, i);
		}
	}
	monitor_leave(&exchanges->monitor);
	return taken;
}

void exchange_free(struct exchange *exchange)
{
	exchange_hold(exchange, 0);
	config_release(exchange->config);
	free(exchange->service_name);
	free(exchange->host);
	vec_free(&exchange->body);
	free(exchange);
}

bool exchange_is_abandoned(struct exchange *exchange)
{
	struct pollfd socket = { .fd = exchange->fd, .events = POLLRDHUP };
	bool closing;

	monitor_enter(&exchange->exchanges->monitor);
	closing = exchange->exchanges->closing;
	monitor_leave(&exchange->exchanges->monitor);
	return closing || poll(&socket, 1, 0) > 0;
}

void exchange_hold(struct exchange *exchange, size_t size)
{
	__atomic_add_fetch(&exchange->exchanges->held, size - exchange->held, __ATOMIC_RELAXED);
	exchange->held = size;
}

int exchanges_check_memory(struct exchanges *exchanges, struct error *error)
{
	if (__atomic_load_n(&exchanges->held, __ATOMIC_RELAXED) < HELD_MAX_MIB * MIB)
		return 0;
	return fail(error,
		    "profiles of %d MiB are waiting to be symbolized or read (try again later)",
		    HELD_MAX_MIB);
}
