// SPDX-License-Identifier: Apache-2.0
/*
 * tour [nmi] MS: uses every command of the module in one session, and checks each byte of each
 * record for that long. It prints the count of each type of record, or the step that failed and
 * why. With nmi, it also counts cycles, and prints the count of those records last.
 */
#include <errno.h>
#include <linux/perf_event.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "events.h"
#include "model/arch.h"
#include "random_steps.h"

#define RING_SIZE (512 * KIB)
#define CPUS 2
#define UNWRITTEN 0xa5

#define TRY(call) stop_if(call, #call)
#define EXPECT(condition) stop_if((condition) ? 0 : -EBADMSG, #condition)
#define SEND(control, command, ...)                                              \
	stop_if(control_send(control, PYROPROF_CMD_##command,                    \
			     (struct control_setting[]){ __VA_ARGS__ },          \
			     sizeof((struct control_setting[]){ __VA_ARGS__ }) / \
				     sizeof(struct control_setting)),            \
		#command)

enum trigger {
	SWITCHES,
	KERNEL_CALLS,
	USER_CALLS,
	CYCLES,
	TRIGGER_COUNT,
};

struct tour {
	struct control control;
	struct pyroprof_ring_header *rings[CPUS];
	unsigned int counts[PYROPROF_RECORD_UPROBE_HITS + 1];
	unsigned int events[TRIGGER_COUNT], trigger_count;
	uint64_t cgroup, layout;
	pid_t worker;
};

static void stop_if(int error, const char *step)
{
	if (!error)
		return;
	printf("%s: %s\n", step, strerror(-error));
	exit(1);
}

static bool all_are(const void *bytes, size_t size, uint8_t value)
{
	return !size || (*(const uint8_t *)bytes == value &&
			 !memcmp(bytes, (const uint8_t *)bytes + 1, size - 1));
}

static bool holds(const uint8_t *bytes, size_t size, uint8_t pattern)
{
	for (size_t at = 0; at < size; at += 4) {
		if (all_are(bytes + at, 4, pattern))
			return true;
	}
	return false;
}

/* What a kernel's checkers put in fresh stack, in fresh and freed slab, and in free pages. */
static bool holds_poison(const uint8_t *bytes, size_t size)
{
	return holds(bytes, size, 0xfe) || holds(bytes, size, 0x5a) || holds(bytes, size, 0x6b) ||
	       holds(bytes, size, 0xaa);
}

static void check_items(const uint8_t *items, size_t size)
{
	size_t at = 0;

	while (at < size) {
		const struct pyroprof_item *item = (const void *)(items + at);

		at += sizeof(*item);
		EXPECT(all_are(items + at + item->size, -item->size & 7, 0));
		at += roundup(item->size, 8);
	}
	EXPECT(at == size);
}

/* The parts must leave no gap between them, and what is unused in a part must be zeros. */
static void check_sample(const struct pyroprof_sample *sample)
{
	const struct pyroprof_span spans[] = { sample->kernel_frames, sample->registers,
					       sample->chain,	      sample->items,
					       sample->stack,	      sample->swapped,
					       sample->far_stack };
	const uint8_t *bytes = (const void *)sample;
	const uint64_t *registers = (const void *)(bytes + sample->registers.offset);
	size_t end = sizeof(*sample), name = strnlen(sample->comm, sizeof(sample->comm));

	for (size_t i = 0; i < ARRAY_SIZE(spans); i++) {
		EXPECT(!spans[i].size || spans[i].offset == end);
		EXPECT(spans[i].offset == sample->stack.offset ||
		       spans[i].offset == sample->far_stack.offset ||
		       !holds_poison(bytes + end, spans[i].size));
		end += spans[i].size;
	}
	EXPECT(end == sample->record.size);
	EXPECT(all_are(sample->comm + name, sizeof(sample->comm) - name, 0));
	for (size_t i = 0; i < sample->registers.size / 8; i++)
		EXPECT(sample->valid_registers >> i & 1 || !registers[i]);
	check_items(bytes + sample->items.offset, sample->items.size);
}

static void read_ring(struct tour *tour, struct pyroprof_ring_header *ring)
{
	uint64_t head = __atomic_load_n(&ring->head, __ATOMIC_ACQUIRE), tail = ring->tail;

	while (tail < head) {
		void *bytes = (uint8_t *)ring + getpagesize() + tail % RING_SIZE;
		const struct pyroprof_record record = *(struct pyroprof_record *)bytes;

		EXPECT(record.size && record.type < ARRAY_SIZE(tour->counts));
		if (record.type != PYROPROF_RECORD_PADDING)
			EXPECT(!holds(bytes, record.size, UNWRITTEN) &&
			       !holds_poison(bytes, record.fixed_size));
		if (record.fixed_size == sizeof(struct pyroprof_sample)) {
			check_sample(bytes);
			tour->cgroup = ((struct pyroprof_sample *)bytes)->cgroup;
		}
		if (record.type == PYROPROF_RECORD_EVENT) {
			const struct pyroprof_sample *sample = bytes;

			EXPECT(record.fixed_size == sizeof(*sample) && sample->weight &&
			       sample->trigger < tour->trigger_count);
			tour->events[sample->trigger]++;
		}
		tour->counts[record.type]++;
		tail += record.size;
		memset(bytes, UNWRITTEN, record.size);
	}
	__atomic_store_n(&ring->tail, tail, __ATOMIC_RELEASE);
}

/* The worker is stopped, so that the rings stay empty until they have been marked. */
static pid_t start_worker(void)
{
	pid_t worker = fork();

	if (worker) {
		EXPECT(waitpid(worker, NULL, WUNTRACED) == worker);
		return worker;
	}
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	raise(SIGSTOP);
	for (;;)
		cause_events();
}

static void add_triggers(struct tour *tour)
{
	static const struct pyroprof_trigger triggers[] = {
		[SWITCHES] = { PYROPROF_TRIGGER_PERF,
			       PYROPROF_TRIGGER_BEFORE_SWITCH,
			       PERF_TYPE_SOFTWARE,
			       { PERF_COUNT_SW_CONTEXT_SWITCHES },
			       .period = 1 },
		[KERNEL_CALLS] = { .kind = PYROPROF_TRIGGER_KPROBE },
		[USER_CALLS] = { .kind = PYROPROF_TRIGGER_UPROBES },
		[CYCLES] = { .type = PERF_TYPE_HARDWARE, .period = 1000000 },
	};

	for (unsigned int i = 0; i < tour->trigger_count; i++)
		TRY(control_add_trigger(&tour->control, i, &triggers[i],
					i == KERNEL_CALLS ? "try_to_wake_up" : NULL));
}

static void check_triggers(struct tour *tour)
{
	struct pyroprof_trigger_state state;

	for (unsigned int i = 0; i < tour->trigger_count; i++) {
		TRY(control_get_trigger(&tour->control, i, &state));
		TRY(-(int)state.error);
	}
}

static void start(struct tour *tour)
{
	struct control *control = &tour->control;
	struct error error;

	if (control_open(control, &error)) {
		puts(error.text);
		exit(1);
	}
	SEND(control, CONFIGURE, { PYROPROF_A_PERIOD_NS, 20 * NS_PER_MS },
	     { PYROPROF_A_RING_SIZE, RING_SIZE }, { PYROPROF_A_WATERMARK, KIB },
	     { PYROPROF_A_STACK_SIZE, 32 * KIB }, { PYROPROF_A_BLIND_STACK_SIZE, KIB },
	     { PYROPROF_A_TRACK_CGROUPS, PYROPROF_TRACK_COPY }, { PYROPROF_A_WALKING, 1 },
	     { PYROPROF_A_TYPES, event_types_records(TYPES_SAMPLED, &control->events) |
					 PYROPROF_TYPE(PYROPROF_RECORD_EVENT) });
	add_triggers(tour);
	SEND(control, ADD_TARGET, { PYROPROF_A_PID, tour->worker });
	TRY(control_send(control, PYROPROF_CMD_START, NULL, 0));
	check_triggers(tour);
	for (off_t cpu = 0; cpu < CPUS; cpu++) {
		uint8_t *ring = mmap(NULL, getpagesize() + RING_SIZE, PROT_READ | PROT_WRITE,
				     MAP_SHARED, control->device, cpu * getpagesize());

		TRY(ring == MAP_FAILED ? -errno : 0);
		EXPECT(ring != MAP_FAILED && all_are(ring, getpagesize() + RING_SIZE, 0));
		memset(ring + getpagesize(), UNWRITTEN, RING_SIZE);
		tour->rings[cpu] = (void *)ring;
	}
}

static void watch(struct tour *tour, unsigned int *seed)
{
	struct pyroprof_step steps[PYROPROF_MAX_STEPS];
	struct control *control = &tour->control;

	SEND(control, WATCH_HEAP, { PYROPROF_A_PID, tour->worker });
	TRY(probe_toy_heap(control, 1, PYROPROF_ROLE_MALLOC));
	SEND(control, WATCH_PROCESS, { PYROPROF_A_TRIGGER, USER_CALLS },
	     { PYROPROF_A_PID, tour->worker });
	TRY(probe_toy_calls(
		control, USER_CALLS, 1,
		(struct pyroprof_operand){ PYROPROF_OPERAND_MEMORY, REGISTER_SP, 1, 0, 0 }));
	for (unsigned int i = SWITCHES; i <= KERNEL_CALLS; i++) {
		SEND(control, PAUSE_TRIGGER, { PYROPROF_A_TRIGGER, i });
		SEND(control, RESUME_TRIGGER, { PYROPROF_A_TRIGGER, i });
	}
	check_triggers(tour);
	TRY(control_get_space_hash(control, tour->worker, &tour->layout));
	for (uint64_t id = 0; id < 4;) {
		size_t count = random_steps(seed, steps);
		int result = control_add_walker(control, tour->layout, id, false, steps, count);

		TRY(result == -EINVAL ? 0 : result);
		id += !result;
	}
}

static void finish(struct tour *tour)
{
	uint64_t counters[__PYROPROF_COUNT_MAX];
	struct control *control = &tour->control;
	struct cgroup_report report;

	TRY(control_get_cgroup(control, tour->cgroup, &report));
	TRY(control_set_cgroup(control, tour->cgroup, 2, TYPES_SAMPLED));
	TRY(control_forget_cgroup(control, tour->cgroup));
	SEND(control, LIST_WAITS, { PYROPROF_A_TIME, now_ns() });
	SEND(control, REMOVE_WALKER, { PYROPROF_A_LAYOUT, tour->layout }, { PYROPROF_A_WALKER, 0 });
	SEND(control, UNWATCH_HEAP, { PYROPROF_A_PID, tour->worker });
	SEND(control, FORGET_HEAP, { PYROPROF_A_PID, tour->worker }, { PYROPROF_A_TIME, now_ns() });
	SEND(control, REMOVE_ALLOCATOR, { PYROPROF_A_ALLOCATOR, 1 });
	SEND(control, UNWATCH_PROCESS, { PYROPROF_A_TRIGGER, USER_CALLS },
	     { PYROPROF_A_PID, tour->worker });
	TRY(control_remove_probes(control, USER_CALLS, 1));
	TRY(control_counters(control, counters));
	TRY(control_send(control, PYROPROF_CMD_STOP, NULL, 0));
}

int main(int argc, char **argv)
{
	struct tour tour = { .trigger_count = argc > 2 ? TRIGGER_COUNT : CYCLES };
	unsigned int seed = 1;
	uint64_t end;

	fill_maze(&seed);
	tour.worker = start_worker();
	start(&tour);
	watch(&tour, &seed);
	kill(tour.worker, SIGCONT);
	end = now_ns() + (uint64_t)number(argv[argc - 1]) * NS_PER_MS;
	for (size_t turn = 0; now_ns() < end || !tour.cgroup; turn++) {
		usleep(10000);
		read_ring(&tour, tour.rings[turn % CPUS]);
	}
	finish(&tour);
	for (size_t type = PYROPROF_RECORD_CPU_SAMPLE; type <= PYROPROF_RECORD_FREE; type++)
		printf("%u\n", tour.counts[type]);
	for (size_t i = 0; i < tour.trigger_count; i++)
		printf("%u\n", tour.events[i]);
	return 0;
}
