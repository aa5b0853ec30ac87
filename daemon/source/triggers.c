// SPDX-License-Identifier: Apache-2.0
#include "source/triggers.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "model/arch.h"
#include "model/helper_protocol.h"
#include "source/perf_set.h"
#include "source/tracefs.h"

#define CALIBRATION_NS (5 * NS_PER_MS)
#define TRIAL_PERIOD 1000000000

/* Counts the kernel's functions called @name, or MODULE:@name. Returns -1 if it cannot. */
static int count_functions(const char *name)
{
	const char *colon = strchr(name, ':');
	char *wanted = colon ? xasprintf(" %s\t[%.*s]", colon + 1, (int)(colon - name), name)
			     : xasprintf(" %s", name);
	FILE *file = fopen(KALLSYMS_PATH, "re");
	size_t length = strlen(wanted), size = 0;
	int count = file ? 0 : -1;
	char *line = NULL;

	while (file && getline(&line, &size, file) > 0) {
		const char *type = strchr(line, ' ');

		count += type && type[1] && strchr("tTwW", type[1]) &&
			 !strncmp(type + 2, wanted, length) && strchr("\t\n", type[2 + length]);
	}
	if (file)
		fclose(file);
	free(line);
	free(wanted);
	return count;
}

static int define_kprobe(const struct event_spec *spec, struct pyroprof_trigger *trigger,
			 struct error *error)
{
	const struct event_argument *argument = &spec->argument;
	int count = count_functions(spec->function);

	if (strstr(spec->function, ".cold"))
		return fail(error, "it is only a piece of a function (probe that function)");
	if (!count)
		return fail(error, "%s", trigger_explain(KIND_KPROBE, ENOENT));
	if (count > 1)
		return fail(
			error,
			"the kernel has %d functions of that name (name one in a module as MODULE:FUNCTION, or probe a caller)",
			count);
	trigger->kind = PYROPROF_TRIGGER_KPROBE;
	if (argument->number)
		trigger->size = (struct pyroprof_operand){ PYROPROF_OPERAND_REGISTER,
							   argument_registers[argument->number - 1],
							   argument->size, argument->is_signed, 0 };
	return 0;
}

int trigger_define(const struct event_spec *spec, struct pyroprof_trigger *trigger,
		   struct error *error)
{
	uint64_t config = spec->config;

	*trigger = (struct pyroprof_trigger){ .kind = PYROPROF_TRIGGER_PERF };
	if (spec->kind == KIND_KPROBE)
		return define_kprobe(spec, trigger, error);
	if (KIND_BIT(spec->kind) & KINDS_IN_USER) {
		trigger->kind = PYROPROF_TRIGGER_UPROBES;
		return 0;
	}
	if (spec->kind == KIND_TRACEPOINT && tracefs_find(spec, &config, &trigger->size, error))
		return -1;
	trigger->type = spec->kind == KIND_TRACEPOINT ? PERF_TYPE_TRACEPOINT : spec->perf_type;
	trigger->period =
		spec->kind == KIND_TRACEPOINT || is_software_event(spec) ? 1 : spec->period;
	trigger->config[0] = config;
	if ((trigger->type == PERF_TYPE_SOFTWARE && config == PERF_COUNT_SW_CONTEXT_SWITCHES) ||
	    (!strcmp(spec->place, "sched") && !strcmp(spec->function, "sched_switch")))
		trigger->flags = PYROPROF_TRIGGER_BEFORE_SWITCH;
	return 0;
}

static int open_own_counter(uint32_t perf_type, uint64_t config)
{
	struct perf_event_attr attr = { .type = perf_type,
					.config = config,
					.pinned = 1,
					.exclude_hv = 1,
					.exclude_guest = 1 };
	int fd;

	attr.sample_period = TRIAL_PERIOD;
	fd = perf_event_open(&attr, 0, -1, 0);
	attr.exclude_kernel = 1;
	return fd < 0 && errno == EACCES ? perf_event_open(&attr, 0, -1, 0) : fd;
}

int trigger_try_counter(uint32_t perf_type, uint64_t config)
{
	int fd = open_own_counter(perf_type, config);
	uint64_t count;
	int result;

	if (fd < 0)
		return errno;
	/* A pinned event that has found no counter reads as the end of a file. */
	result = read(fd, &count, sizeof(count)) > 0 ? 0 : EBUSY;
	close(fd);
	return result;
}

/* Returns the cycles in a second of this thread's CPU time, or 0 with errno set. */
static uint64_t measure_cycles(void)
{
	int fd = open_own_counter(PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES);
	uint64_t began = clock_ns(CLOCK_THREAD_CPUTIME_ID), elapsed = 0, cycles = 0;

	if (fd < 0)
		return 0;
	while (elapsed < CALIBRATION_NS)
		elapsed = clock_ns(CLOCK_THREAD_CPUTIME_ID) - began;
	if (read(fd, &cycles, sizeof(cycles)) <= 0)
		cycles = 0;
	close(fd);
	errno = EBUSY;
	return cycles * NS_PER_SEC / elapsed;
}

int trigger_define_ticks(struct pyroprof_trigger *trigger, struct error *error)
{
	/* It is measured once, since at a reload our own session may have every counter. */
	static uint64_t rate;

	rate = rate ?: measure_cycles();
	if (!rate)
		return fail(error, "%s", trigger_explain(KIND_COUNTER, errno));
	*trigger = (struct pyroprof_trigger){ .kind = PYROPROF_TRIGGER_PERF,
					      .flags = PYROPROF_TRIGGER_TICKS,
					      .type = PERF_TYPE_HARDWARE,
					      .config = { PERF_COUNT_HW_CPU_CYCLES },
					      .period = rate };
	return 0;
}

uint32_t trigger_features(const struct event_spec *spec)
{
	return PYROPROF_FEATURE_TRIGGERS |
	       (spec->kind == KIND_KPROBE ? PYROPROF_FEATURE_KPROBES : 0) |
	       (KIND_BIT(spec->kind) & KINDS_IN_USER ? PYROPROF_FEATURE_UPROBES : 0);
}

static const char *explain_counter(int number)
{
	switch (number) {
	case ENOENT:
	case ENODEV:
	case ENXIO:
	case EINVAL:
		return "the CPU or the hypervisor has no such counter (list them with: pyroprof record -e list)";
	case EOPNOTSUPP:
		return "this counter cannot interrupt here, so it gives no samples";
	case EBUSY:
	case ENOSPC:
		return "another user of perf has taken the CPU's counters (end it, sample fewer counters, or set the sysctl kernel.nmi_watchdog to 0)";
	default:
		return NULL;
	}
}

static const char *explain_kprobe(int number)
{
	switch (number) {
	case ENOENT:
		return "the kernel has no such function, or has only inlined it (look in " KALLSYMS_PATH
		       ")";
	case EINVAL:
		return "the kernel forbids a probe on this function (probe its caller)";
	case EPERM:
		return "it is the module's own, so it would feed itself";
	case EOPNOTSUPP:
		return "the kernel lacks CONFIG_KPROBES";
	default:
		return NULL;
	}
}

const char *trigger_explain(enum event_kind kind, int number)
{
	const char *text = kind == KIND_COUNTER	 ? explain_counter(number)
			   : kind == KIND_KPROBE ? explain_kprobe(number)
						 : NULL;

	if (!text && number == EOPNOTSUPP && KIND_BIT(kind) & KINDS_IN_USER)
		return "the kernel lacks CONFIG_UPROBE_EVENTS";
	if (!text && (number == EACCES || number == EPERM))
		return "the kernel does not permit it (run as root; a few tracepoints cannot be sampled at all)";
	return text ?: strerror(number);
}
