// SPDX-License-Identifier: Apache-2.0
#include "service/sampler.h"

#include <inttypes.h>
#include <malloc.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "base/thread.h"
#include "service/governor.h"
#include "service/notify.h"

#define KERNEL_NAMES_WAIT_NS (5 * NS_PER_SEC)
#define OPEN_WAITS_WAIT_NS (20 * NS_PER_SEC) /* as long as a helper may be stuck */
#define STRETCH_NS (100 * NS_PER_MS)
#define STOP_WAIT_SECONDS 5
#define LONGEST_STRETCH 20 /* intervals, while the exporter is behind */

struct sampler {
	struct exporter *exporter;
	struct config *first_config; /* owns the debug directories that the collector borrows */
	pthread_t thread;
	int doorbell;

	/* Atomic. */
	const char *source;
	type_set types;
	uint64_t frequency, heartbeat;

	pthread_mutex_t lock; /* guards the next four */
	struct error fallback;
	struct cost cost; /* at the start of the open interval */
	struct cost_rates rates; /* in the interval before it */
	bool has_rates;

	/* One call at a time waits here for the drain thread. */
	struct monitor monitor;
	struct drain_call {
		drain_function *function;
		void *argument;
		bool done;
	} * call;

	/* Private to the drain thread. */
	struct collector *collector;
	struct config *config; /* owns the targeting that the collector borrows */
	struct source_config sampling;
	struct governor governor;
	uint64_t interval_ns, cut_at;
	bool closing, stopped;
};

void sampler_call(struct sampler *sampler, drain_function *function, void *argument)
{
	struct drain_call ours = { function, argument, false };

	monitor_enter(&sampler->monitor);
	while (sampler->call)
		monitor_wait(&sampler->monitor, NEVER);
	sampler->call = &ours;
	eventfd_write(sampler->doorbell, 1);
	while (!ours.done)
		monitor_wait(&sampler->monitor, NEVER);
	monitor_leave(&sampler->monitor);
}

static void answer(struct sampler *sampler)
{
	eventfd_t rings;

	monitor_enter(&sampler->monitor);
	eventfd_read(sampler->doorbell, &rings);
	sampler->call->function(sampler->collector, sampler->call->argument);
	sampler->call->done = true;
	sampler->call = NULL;
	monitor_publish(&sampler->monitor);
}

/* Whether to extend the interval: open waits, dumps or kallsyms are pending, or the exporter is
 * behind. */
static bool should_stretch(struct sampler *sampler, uint64_t late)
{
	if (!sampler->closing)
		collector_close_interval(sampler->collector);
	sampler->closing = true;
	return (late < OPEN_WAITS_WAIT_NS && collector_is_closing_interval(sampler->collector)) ||
	       (late < KERNEL_NAMES_WAIT_NS && collector_is_reading_kallsyms(sampler->collector)) ||
	       (late < LONGEST_STRETCH * sampler->interval_ns &&
		exporter_is_behind(sampler->exporter));
}

static void note_source(struct sampler *sampler)
{
	__atomic_store_n(&sampler->source, collector_peek(sampler->collector)->source,
			 __ATOMIC_RELAXED);
	__atomic_store_n(&sampler->types, collector_types(sampler->collector), __ATOMIC_RELAXED);
	__atomic_store_n(&sampler->frequency, sampler->governor.frequency, __ATOMIC_RELAXED);
	sampler->cut_at = now_ns();
	sampler->closing = false;
}

/* Follows a start or a reload. A change of rate names its source, and so learns no reason. */
static void note_fallback(struct sampler *sampler)
{
	bool automatic = !strcmp(sampler->sampling.name, "auto");

	pthread_mutex_lock(&sampler->lock);
	sampler->fallback =
		automatic ? *collector_fallback(sampler->collector) : (struct error){ "" };
	pthread_mutex_unlock(&sampler->lock);
}

struct error sampler_fallback(struct sampler *sampler)
{
	struct error fallback;

	pthread_mutex_lock(&sampler->lock);
	fallback = sampler->fallback;
	pthread_mutex_unlock(&sampler->lock);
	return fallback;
}

static bool differs_beyond_rate(const struct sampler *sampler, const struct source_config *new)
{
	const struct source_config *old = &sampler->sampling;
	const char *best = strcmp(new->name, "auto") ? new->name : "module";

	return new->stack_size != old->stack_size || new->ring_size != old->ring_size ||
	       new->selective != old->selective || new->native_only != old->native_only ||
	       new->types != old->types || new->ticks_by_cycles != old->ticks_by_cycles ||
	       memcmp(&new->events, &old->events, sizeof(new->events)) != 0 ||
	       memcmp(&new->left_out, &old->left_out, sizeof(new->left_out)) != 0 ||
	       strcmp(best, sampler->source) != 0;
}

/* Ends the interval, and goes on with @sampling. */
static int switch_source(struct sampler *sampler, const struct source_config *sampling,
			 const struct config *config, struct governor governor, struct error *error)
{
	struct interval *interval =
		(differs_beyond_rate(sampler, sampling) ? collector_switch : collector_change_rate)(
			sampler->collector, sampling, &config->targeting, error);

	if (!interval)
		return -1;
	exporter_submit(sampler->exporter, interval);
	sampler->sampling.period_ns = sampling->period_ns;
	sampler->governor = governor;
	note_source(sampler);
	return 0;
}

static struct resource_usage usage_of(struct cost cost)
{
	return (struct resource_usage){ cost.at, cost_cpu_ns(&cost), cost.memory[COST_DAEMON] };
}

/* For the end of an interval. */
static struct resource_usage measure(struct sampler *sampler)
{
	struct cost cost = cost_now();

	pthread_mutex_lock(&sampler->lock);
	sampler->rates = cost_rates(&sampler->cost, &cost);
	sampler->has_rates = true;
	sampler->cost = cost;
	pthread_mutex_unlock(&sampler->lock);
	return usage_of(cost);
}

/* Until the first interval has ended, the rates are those since the start. */
json_t *sampler_cost(struct sampler *sampler)
{
	struct cost_rates rates;
	struct cost cost = cost_now();

	pthread_mutex_lock(&sampler->lock);
	rates = sampler->has_rates ? sampler->rates : cost_rates(&sampler->cost, &cost);
	pthread_mutex_unlock(&sampler->lock);
	return cost_json(&cost, &rates);
}

/* Applies the budgets. Returns true if it changed the rate, which also ends the interval. */
static bool govern(struct sampler *sampler)
{
	struct source_config sampling = sampler->sampling;
	const struct config *config = sampler->config;
	uint64_t frequency, former = sampler->governor.frequency;
	struct resource_usage usage;
	struct error reason, error;
	struct governor governor;

	if (config->memory_budget)
		malloc_trim(0);
	usage = measure(sampler);
	if (!config->cpu_budget && !config->memory_budget)
		return false;
	frequency = governor_review(&sampler->governor, config, usage, &reason);
	if (frequency == former)
		return false;
	governor = sampler->governor;
	governor.frequency = frequency;
	sampling.period_ns = NS_PER_SEC / frequency;
	sampling.name = sampler->source;
	if (switch_source(sampler, &sampling, config, governor, &error)) {
		log_warning("cannot change to %" PRIu64 " Hz: %s", frequency, error.text);
		return false;
	}
	(frequency < former ? log_warning : log_info)("now sampling at %" PRIu64
						      " Hz of the configured %" PRIu64 ": %s",
						      frequency, config->frequency, reason.text);
	return true;
}

static void *run(void *context)
{
	struct sampler *sampler = context;
	uint64_t pulse = notify_watchdog_ns() / 4 ?: NEVER;

	while (!sampler->stopped) {
		uint64_t now = now_ns(), due = sampler->cut_at + sampler->interval_ns;

		__atomic_store_n(&sampler->heartbeat, now, __ATOMIC_RELAXED);
		if (now < due && interval_is_full(collector_peek(sampler->collector))) {
			sampler->cut_at -= due - now;
			due = now;
		}
		if (now >= due && !should_stretch(sampler, now - due)) {
			if (govern(sampler))
				continue;
			exporter_submit(sampler->exporter, collector_take(sampler->collector));
			sampler->closing = false;
			sampler->cut_at = now - due < sampler->interval_ns / 4 ? due : now;
		} else if (collector_poll(sampler->collector, sampler->doorbell,
					  MIN(now < due ? due - now : STRETCH_NS, pulse))) {
			answer(sampler);
		}
	}
	return NULL;
}

struct sampler *sampler_start(struct config *config, const struct source_config *sampling,
			      struct exporter *exporter, struct error *error)
{
	struct collector *collector =
		collector_open(sampling, &config->targeting, &config->debug_directories, error);
	struct sampler *sampler;

	if (!collector)
		return NULL;
	sampler = xzalloc(sizeof(*sampler));
	sampler->exporter = exporter;
	sampler->first_config = config_hold(config);
	sampler->config = config_hold(config);
	sampler->doorbell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	sampler->heartbeat = now_ns();
	sampler->collector = collector;
	sampler->sampling = *sampling;
	sampler->interval_ns = config->interval_ns;
	pthread_mutex_init(&sampler->lock, NULL);
	sampler->cost = cost_now();
	sampler->governor = governor_new(config, usage_of(sampler->cost));
	note_source(sampler);
	note_fallback(sampler);
	monitor_init(&sampler->monitor);
	sampler->thread = thread_start("pyroprof-drain", run, sampler);
	return sampler;
}

struct reconfiguration {
	struct sampler *sampler;
	struct config *config;
	const struct source_config *sampling;
	struct error *error;
	int result;
};

static void reconfigure(struct collector *collector, void *argument)
{
	struct reconfiguration *new = argument;
	struct sampler *sampler = new->sampler;

	if (new->sampling->period_ns != sampler->sampling.period_ns ||
	    differs_beyond_rate(sampler, new->sampling)) {
		new->result =
			switch_source(sampler, new->sampling, new->config,
				      governor_new(new->config, usage_of(cost_now())), new->error);
		if (new->result)
			return;
	} else {
		collector_retarget(collector, &new->config->targeting);
	}
	config_release(sampler->config);
	sampler->config = config_hold(new->config);
	sampler->sampling = *new->sampling;
	sampler->interval_ns = new->config->interval_ns;
	note_fallback(sampler);
}

int sampler_configure(struct sampler *sampler, struct config *config,
		      const struct source_config *sampling, struct error *error)
{
	struct reconfiguration new = { sampler, config, sampling, error, 0 };

	sampler_call(sampler, reconfigure, &new);
	return new.result;
}

static void finish(struct collector *collector, void *argument)
{
	int timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
	struct sampler *sampler = argument;

	timerfd_settime(timer, 0, &(struct itimerspec){ .it_value.tv_sec = STOP_WAIT_SECONDS },
			NULL);
	collector_stop(collector, timer);
	exporter_submit(sampler->exporter, collector_take(collector));
	close_fd(&timer);
	sampler->stopped = true;
}

void sampler_stop(struct sampler *sampler)
{
	sampler_call(sampler, finish, sampler);
	pthread_join(sampler->thread, NULL);
	collector_close(sampler->collector);
	config_release(sampler->first_config);
	config_release(sampler->config);
	close_fd(&sampler->doorbell);
	free(sampler);
}

struct sampler_state sampler_state(const struct sampler *sampler)
{
	uint64_t heartbeat = __atomic_load_n(&sampler->heartbeat, __ATOMIC_RELAXED);

	return (struct sampler_state){
		.source = __atomic_load_n(&sampler->source, __ATOMIC_RELAXED),
		.types = __atomic_load_n(&sampler->types, __ATOMIC_RELAXED),
		.frequency = __atomic_load_n(&sampler->frequency, __ATOMIC_RELAXED),
		.silence_ns = now_ns() - heartbeat,
	};
}
