// SPDX-License-Identifier: Apache-2.0
/*
 * fuzz_module SEED SECONDS: two threads use the module's whole interface at random, on the same
 * sessions, and fork into new namespaces. It prints what the module let them do.
 */
#include <errno.h>
#include <linux/perf_event.h>
#include <netlink/genl/ctrl.h>
#include <netlink/genl/genl.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/wait.h>

#include "events.h"
#include "random_steps.h"

/* Sessions have fixed numbers, so that one thread can replace what the other is using. */
#define FIRST_SESSION 100
#define SESSIONS 2
#define RING_SIZE (512 * KIB)
#define PERIOD_NS 0x2ff0000 /* long enough to emulate, whichever byte is corrupted */

#define ROLL(sides) ((unsigned int)rand_r(&fuzzer->seed) % (sides))
#define ANY(...) \
	((uint64_t[]){ __VA_ARGS__ })[ROLL(sizeof((uint64_t[]){ __VA_ARGS__ }) / sizeof(uint64_t))]

/* Shared with the children. */
struct tally {
	_Atomic uint64_t opened, mapped, refused, accepted[PYROPROF_CMD_REMOVE_PROBES + 1];
};

struct fuzzer {
	struct tally *tally;
	struct control control;
	unsigned int seed;
	int scratch, cgroup;
	uint64_t end, layout, cgroup_id;
};

static void run_once(struct fuzzer *fuzzer);

static void connect_socket(struct fuzzer *fuzzer)
{
	struct nl_sock *socket = fuzzer->control.socket = nl_socket_alloc();

	if (!socket || genl_connect(socket))
		abort();
	fuzzer->control.family = genl_ctrl_resolve(socket, PYROPROF_GENL_NAME);
	if (fuzzer->control.family < 0)
		abort();
}

static uint64_t fitting_value(struct fuzzer *fuzzer, int attribute)
{
	const uint64_t values[__PYROPROF_A_COUNT] = {
		[PYROPROF_A_SESSION_FD] = fuzzer->control.device,
		[PYROPROF_A_PERIOD_NS] = PERIOD_NS,
		[PYROPROF_A_RING_SIZE] = RING_SIZE,
		[PYROPROF_A_WATERMARK] = KIB,
		[PYROPROF_A_STACK_SIZE] = ANY(KIB, 32 * KIB),
		[PYROPROF_A_BLIND_STACK_SIZE] = ROLL(KIB),
		[PYROPROF_A_PID] = ANY(getpid(), getpid(), getppid(), 1, 2),
		[PYROPROF_A_CGROUP_FD] = fuzzer->cgroup,
		[PYROPROF_A_TRACK_CGROUPS] = ROLL(3),
		[PYROPROF_A_CGROUP_ID] = fuzzer->cgroup_id,
		[PYROPROF_A_STRIDE] = ROLL(3),
		[PYROPROF_A_TYPES] = ANY(0x27e, 0x27e, ROLL(1024) & 0x27e),
		[PYROPROF_A_TIME] = now_ns(),
		[PYROPROF_A_ALLOCATOR] = ROLL(3),
		[PYROPROF_A_FILE_FD] = fuzzer->scratch,
		[PYROPROF_A_WALKING] = ROLL(8) > 0,
		[PYROPROF_A_LAYOUT] = fuzzer->layout,
		[PYROPROF_A_WALKER] = ROLL(3),
		[PYROPROF_A_PARKS] = ROLL(2),
		[PYROPROF_A_CPUS] = ANY(UINT32_MAX, UINT32_MAX, ROLL(4)),
		[PYROPROF_A_TRIGGER] = ROLL(3),
	};

	return values[attribute];
}

static struct pyroprof_operand random_operand(struct fuzzer *fuzzer)
{
	return (struct pyroprof_operand){ ROLL(2) * ROLL(6), ROLL(18), ANY(1, 4, 8, 8, 9), ROLL(2),
					  (int32_t)ANY(0, 8, -8, 4095, INT32_MIN) };
}

/* Timers are left out, since a short period would keep an emulated CPU in its interrupt. */
static struct pyroprof_trigger random_trigger(struct fuzzer *fuzzer)
{
	bool is_tracepoint = !ROLL(4);
	struct pyroprof_trigger trigger = {
		.kind = ROLL(__PYROPROF_TRIGGER_COUNT),
		.flags = ROLL(4) ? 0 : ROLL(4),
		.type = is_tracepoint ? PERF_TYPE_TRACEPOINT : PERF_TYPE_SOFTWARE,
		.period = ANY(1, 1, 1, 0, 7),
	};

	trigger.config[0] = is_tracepoint ? ROLL(400) : PERF_COUNT_SW_PAGE_FAULTS + ROLL(3);
	if (!ROLL(3))
		trigger.size = random_operand(fuzzer);
	return trigger;
}

static void put_attribute(struct fuzzer *fuzzer, struct nl_msg *message, int attribute)
{
	struct pyroprof_probe probes[] = { { ROLL(8 * KIB), ROLL(9) }, { ROLL(KIB), ROLL(9) } };
	struct pyroprof_user_probe user_probe = { ROLL(8 * KIB), ANY(0, 0, ROLL(KIB)),
						  random_operand(fuzzer) };
	static const char *const symbols[] = { "schedule", "vfs_read", "pp_sample_take",
					       "irq_work_queue", "none" };
	struct pyroprof_trigger trigger = random_trigger(fuzzer);
	struct pyroprof_step steps[PYROPROF_MAX_STEPS];
	uint64_t value = fitting_value(fuzzer, attribute);
	bool wide = attribute == PYROPROF_A_PERIOD_NS || attribute == PYROPROF_A_CGROUP_ID ||
		    attribute == PYROPROF_A_TIME || attribute == PYROPROF_A_LAYOUT ||
		    attribute == PYROPROF_A_WALKER;
	const void *data = &value;
	size_t size = wide ? 8 : 4;

	if (!ROLL(24))
		value = ANY(0, 1, 3, FIRST_SESSION + 1, 1U << 31, UINT32_MAX, UINT64_MAX);
	if (attribute == PYROPROF_A_PROBES) {
		data = probes;
		size = sizeof(probes);
	} else if (attribute == PYROPROF_A_USER_PROBES) {
		data = &user_probe;
		size = sizeof(user_probe);
	} else if (attribute == PYROPROF_A_DEFINITION) {
		data = &trigger;
		size = sizeof(trigger);
	} else if (attribute == PYROPROF_A_SYMBOL) {
		data = symbols[ROLL(ARRAY_SIZE(symbols))];
		size = strlen(data) + 1;
	} else if (attribute == PYROPROF_A_STEPS) {
		data = steps;
		size = random_steps(&fuzzer->seed, steps) * sizeof(*steps);
	}
	nla_put(message, attribute, (int)(ROLL(100) ? size : ROLL(size)), data);
}

/* Each attribute that a request can have is there, or now and then is not. */
static struct nl_msg *make_request(struct fuzzer *fuzzer, unsigned int command)
{
	struct nl_msg *message = nlmsg_alloc();
	uint8_t *body = genlmsg_put(message, NL_AUTO_PORT, NL_AUTO_SEQ, fuzzer->control.family, 0,
				    ROLL(100) ? 0 : NLM_F_DUMP, command, PYROPROF_ABI_MAJOR);
	size_t size;

	for (int attribute = 1; attribute < __PYROPROF_A_COUNT; attribute++) {
		bool answer =
			(attribute >= PYROPROF_A_ABI_MAJOR && attribute <= PYROPROF_A_RELEASE) ||
			attribute == PYROPROF_A_COUNTERS || attribute == PYROPROF_A_FEATURES ||
			attribute == PYROPROF_A_CGROUP_PATH ||
			attribute == PYROPROF_A_CGROUP_STATE ||
			attribute == PYROPROF_A_TRIGGER_STATE;
		bool target = attribute == PYROPROF_A_PID || attribute == PYROPROF_A_CGROUP_FD;

		if (answer ? !ROLL(200) : ROLL(target ? 3 : 30))
			put_attribute(fuzzer, message, attribute);
	}
	size = genlmsg_len(nlmsg_data(nlmsg_hdr(message)));
	if (!ROLL(6) && size)
		body[ROLL(size)] = ROLL(256);
	if (!ROLL(30))
		nlmsg_hdr(message)->nlmsg_len -= ROLL(size + GENL_HDRLEN);
	return message;
}

/* The kernel replies before the send returns, unless the request changes probes. */
static void request(struct fuzzer *fuzzer, unsigned int command)
{
	struct nl_msg *message = make_request(fuzzer, command);
	struct nl_sock *socket = fuzzer->control.socket;
	struct {
		struct nlmsghdr header;
		struct nlmsgerr result;
	} reply = { .result.error = -1 };

	nl_complete_msg(socket, message);
	nlmsg_hdr(message)->nlmsg_seq = 0;
	nl_send(socket, message);
	nlmsg_free(message);
	if (command == PYROPROF_CMD_ADD_ALLOCATOR || command == PYROPROF_CMD_REMOVE_ALLOCATOR ||
	    command >= PYROPROF_CMD_ADD_PROBES)
		poll(&(struct pollfd){ nl_socket_get_fd(socket), POLLIN, 0 }, 1,
		     ANY(0, 9000, 9000));
	while (recv(nl_socket_get_fd(socket), &reply, sizeof(reply), MSG_DONTWAIT) > 0)
		;
	if (reply.result.error)
		fuzzer->tally->refused++;
	else
		fuzzer->tally->accepted[command]++;
}

static void reopen(struct fuzzer *fuzzer)
{
	int device = open(PYROPROF_DEVICE, O_RDWR);

	if (device < 0)
		return;
	fuzzer->tally->opened++;
	dup2(device, fuzzer->control.device);
	close(device);
	request(fuzzer, PYROPROF_CMD_CONFIGURE);
	request(fuzzer, ANY(PYROPROF_CMD_ADD_TARGET, PYROPROF_CMD_CONFIGURE));
	for (unsigned int i = ROLL(4); i--;)
		request(fuzzer, PYROPROF_CMD_ADD_TRIGGER);
	request(fuzzer, PYROPROF_CMD_START);
}

static void scribble(struct fuzzer *fuzzer, struct pyroprof_ring_header *ring)
{
	const struct pyroprof_sample *first = (void *)((uint8_t *)ring + getpagesize());
	uint64_t head = ring->head;

	if (first->record.fixed_size == sizeof(*first))
		fuzzer->cgroup_id = first->cgroup;
	ring->head = random_value(&fuzzer->seed);
	ring->tail = ANY(head + 8, head - 1, head - RING_SIZE, head - RING_SIZE + ROLL(KIB),
			 head - RING_SIZE - 8, random_value(&fuzzer->seed));
	cause_events();
	if (ROLL(4))
		ring->tail = head;
}

static void map(struct fuzzer *fuzzer)
{
	size_t page = getpagesize(), right = page + RING_SIZE;
	size_t size =
		ROLL(3) ? right : ANY(1, page, RING_SIZE, right - 1, right + page, 1ULL << 40);
	off_t offset = (off_t)(page * (ROLL(4) ? ROLL(2) : ANY(2, 8, 1U << 31, 1ULL << 50)));
	int flags = ROLL(8) ? MAP_SHARED : (int)ANY(MAP_PRIVATE, MAP_SHARED | MAP_LOCKED);
	uint8_t *ring =
		mmap(NULL, size, PROT_READ | PROT_WRITE, flags, fuzzer->control.device, offset);

	if (ring == MAP_FAILED)
		return;
	fuzzer->tally->mapped++;
	scribble(fuzzer, (void *)ring);
	if (roundup(size, page) != right || flags == MAP_PRIVATE ||
	    mremap(ring, size, 2 * size, MREMAP_MAYMOVE) != MAP_FAILED)
		abort();
	mprotect(ring + page, page, (int)ROLL(8));
	madvise(ring, page, (int)ANY(MADV_DONTNEED, MADV_REMOVE, MADV_DOFORK, MADV_DODUMP));
	munmap(ring, size);
}

static void use_as_file(struct fuzzer *fuzzer)
{
	int device = fuzzer->control.device;
	char bytes[64] = { 0 };

	poll(&(struct pollfd){ device, POLLIN | POLLOUT, 0 }, 1, (int)ROLL(20));
	if (read(device, bytes, sizeof(bytes)) >= 0 || write(device, bytes, sizeof(bytes)) >= 0 ||
	    ioctl(device, _IOWR('p', ROLL(256), bytes), bytes) >= 0)
		abort();
}

/* These requests use the daemon's own client, whose socket must carry no other requests. */
static void watch_self(struct fuzzer *fuzzer)
{
	struct fuzzer client = *fuzzer;
	uint64_t layout;

	connect_socket(&client);
	if (!control_get_space_hash(&client.control, getpid(), &layout))
		fuzzer->layout = layout;
	probe_toy_heap(&client.control, ROLL(3), ROLL(__PYROPROF_ROLE_COUNT));
	probe_toy_calls(&client.control, (int)ROLL(3), ROLL(3), random_operand(fuzzer));
	nl_socket_free(client.control.socket);
	request(fuzzer, PYROPROF_CMD_WATCH_PROCESS);
	request(fuzzer, PYROPROF_CMD_WATCH_HEAP);
	cause_events();
}

static void in_child(struct fuzzer *fuzzer, void (*job)(struct fuzzer *))
{
	pid_t child = fork();
	int status;

	if (!child) {
		job(fuzzer);
		_exit(0);
	}
	if (child > 0 && (waitpid(child, &status, 0) != child || status))
		abort();
}

static void run_a_little(struct fuzzer *fuzzer)
{
	for (int i = 0; i < 20; i++)
		run_once(fuzzer);
}

/* The socket is its parent's or a new one, and a PID namespace holds only the next child. */
static void run_elsewhere(struct fuzzer *fuzzer)
{
	unshare((int)(ANY(0, CLONE_NEWUSER) | ANY(0, CLONE_NEWPID) | ANY(0, 0, CLONE_NEWNET) |
		      ANY(0, CLONE_NEWNS) | ANY(0, CLONE_NEWCGROUP)));
	if (ROLL(2))
		connect_socket(fuzzer);
	in_child(fuzzer, run_a_little);
}

static void run_once(struct fuzzer *fuzzer)
{
	unsigned int choice = ROLL(40);

	fuzzer->control.device = FIRST_SESSION + (int)ROLL(SESSIONS);
	if (choice == 0)
		reopen(fuzzer);
	else if (choice == 1)
		use_as_file(fuzzer);
	else if (choice == 2)
		watch_self(fuzzer);
	else if (choice < 6)
		map(fuzzer);
	else if (choice < 8)
		request(fuzzer, PYROPROF_CMD_START);
	else
		request(fuzzer, ROLL(ARRAY_SIZE(fuzzer->tally->accepted)));
}

static void *run(void *context)
{
	struct fuzzer *fuzzer = context;

	connect_socket(fuzzer);
	while (now_ns() < fuzzer->end) {
		for (int i = 0; i < 5; i++)
			run_a_little(fuzzer);
		if (gettid() == getpid())
			in_child(fuzzer, run_elsewhere);
	}
	return NULL;
}

int main(int argc, char **argv)
{
	struct tally *tally = mmap(NULL, KIB, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANON, -1, 0);
	struct fuzzer first = { .tally = tally, .scratch = fileno(tmpfile()) }, second;
	pthread_t thread;

	if (argc < 3 || ftruncate(first.scratch, 4 * KIB))
		return 2;
	first.seed = (unsigned int)number(argv[1]);
	first.end = now_ns() + (uint64_t)number(argv[2]) * NS_PER_SEC;
	first.cgroup = open("/sys/fs/cgroup", O_RDONLY);
	fill_maze(&first.seed);
	second = first;
	second.seed = ~first.seed;
	pthread_create(&thread, NULL, run, &second);
	run(&first);
	pthread_join(thread, NULL);
	printf("%lu %lu %lu", +tally->opened, +tally->mapped, +tally->refused);
	for (size_t command = 1; command < ARRAY_SIZE(tally->accepted); command++)
		printf(" %lu", +tally->accepted[command]);
	return 0;
}
