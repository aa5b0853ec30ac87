/* SPDX-License-Identifier: GPL-2.0-only WITH Linux-syscall-note */
/*
 * The whole interface between the pyroprof kernel module and its reader, which is the user-space
 * program that opens the device. Both sides include this header.
 *
 * Sessions
 * --------
 * Each open of /dev/pyroprof is a session, with its own rate, targets, rings and counters. Opening
 * takes CAP_SYS_ADMIN in the initial user namespace, and fails with EPERM under confidentiality
 * lockdown and with EBUSY past PYROPROF_MAX_SESSIONS. When the last descriptor and mapping go,
 * everything that the session started stops. Process ids are those of the opener's PID namespace.
 *
 * A reader opens the device, sends CONFIGURE, any ADD_TARGETs and START, maps the rings, and polls.
 * It polls with a timeout, since a CPU that is coming or going wakes nobody.
 *
 * Reading a target
 * ----------------
 * Only anonymous memory and file pages are read, and never a device's mapping. Pages that NUMA
 * balancing or migration has made inaccessible are read in place. The page tables do not
 * distinguish those from pages that the target has made PROT_NONE, so these are read too. Pages in
 * swap are not brought back, but the sample lists them.
 *
 * The module parameter walk_max_us limits how long captures keep one CPU's interrupts off at a
 * stretch, for all sessions together. This budget refills at a quarter of the clock's rate. A
 * capture that exhausts it is cut short, and is flagged as LATE.
 *
 * Cgroups
 * -------
 * With TRACK_CGROUPS, a sample carries the id of its task's cgroup: the deepest of those in the v2
 * hierarchy and in the v1 hierarchies that have a controller, with v1 winning a tie. An id is never
 * used again before a reboot. A cgroup's first sample in a ring wakes the reader. From then on the
 * session holds the cgroup, so GET_CGROUP works after it has been removed. It is sampled at every
 * tick until SET_CGROUP says otherwise.
 *
 * The reader sends FORGET_CGROUP soon after a removal: a held cgroup keeps its memory. A v1
 * hierarchy that is unmounted in between keeps its controllers until its next unmount.
 *
 * Events other than ticks
 * -----------------------
 * TYPES says which records a session writes, and only the probes for those are registered. Waits,
 * faults and allocations are sampled by size, in nanoseconds, faults or bytes. An event at or above
 * a threshold is always sampled, and its weight is its size. A smaller one is sampled with
 * probability size / threshold, and its weight is the threshold, so sums of weights are unbiased.
 * The threshold adapts to keep each type at one sample in each PERIOD_NS on each CPU. The waits of
 * kernel threads are left out.
 *
 * A wait is recorded when its thread resumes, and a wait for a kernel lock when its thread leaves
 * the kernel. LIST_WAITS records the waits that have not ended.
 *
 * Allocations are seen by uprobes, in the processes that WATCH_HEAP names and those that they fork.
 * No return address is changed: the reader finds the allocator's return instructions.
 *
 * Triggers
 * --------
 * From 1.6, the reader can define triggers of its own: a perf event, the entry of a kernel
 * function, or uprobes. Their samples are EVENT records, which TYPES must include. Each trigger is
 * sampled by size as above, at its own rate, except that a burst of TRIGGER_BURST events is sampled
 * whole. The idle task is left out, but not the interrupts that run on top of it.
 *
 * An event may come in an NMI, or with interrupts off. Only its kernel frames are taken then, and
 * an irq_work adds the user stack as soon as interrupts are on. If the task has been switched out
 * by then, or has left the place, the sample has no user stack.
 *
 * The module's own captures fire no trigger but a counter. The kernel's work to deliver an irq_work
 * can, and only the rising threshold ends that loop, so the reader should refuse such events. It
 * should also refuse a kprobe on the kernel's unwinder or clock, which the module calls in NMIs.
 *
 * Walkers
 * -------
 * A walker is a short program that follows pointers through the sampled task's own memory, and adds
 * what it finds to the sample, such as an interpreter's frames. See enum pyroprof_action.
 *
 * A walker is registered for an address-space hash, which the names below call a layout. It is a
 * hash of addresses that exec sets and fork copies, so a child has its parent's walkers from its
 * first instruction. Processes without address randomisation can have the same hash, and prctl()
 * can change it, so the reader must check that a walker suits the process. The walkers for one hash
 * run newest first, and stop after any that runs out of fuel, time or room.
 *
 * Cost
 * ----
 * A session times its own handlers, from their first instruction to their last. So the counters
 * leave out what the kernel does to reach a handler: the entry and exit of an interrupt, perf's and
 * a tracepoint's dispatch, and a uprobe's trap and single step. They also leave out the insertion
 * and removal of uprobes, and the few instructions that a process tree adds to a fork. Requests,
 * LIST_WAITS among them, are in their sender's CPU time, and count only towards LONGEST_NS.
 *
 * Versions
 * --------
 * A reader must know the major version. Within one, things are only added, and the minor version
 * counts the additions: commands, attributes, counters, flags, record types, and fields at the end
 * of a record's fixed part. A reader skips what it does not know, and treats a field past
 * @fixed_size as zero. The module refuses a command that it does not know and, from Linux 5.2, an
 * attribute. GET_INFO and its attributes stay the same in every major version.
 */
#ifndef _UAPI_PYROPROF_H
#define _UAPI_PYROPROF_H

#include <linux/types.h>

#define PYROPROF_ABI_MAJOR 1
#define PYROPROF_ABI_MINOR 6

#define PYROPROF_DEVICE "/dev/pyroprof"
#define PYROPROF_GENL_NAME "pyroprof"

#define PYROPROF_MAX_SESSIONS 16
#define PYROPROF_MAX_CPUS 8192
#define PYROPROF_MAX_CGROUPS 16 /* targets in one session */
#define PYROPROF_TRACKED_CGROUPS 8192 /* at most; room can run out from about half */
#define PYROPROF_MAX_CGROUP_PATH 2048 /* with its NUL; a longer path is truncated */
#define PYROPROF_MAX_STRIDE 10000 /* the largest sampling divisor */
#define PYROPROF_MAX_ALLOCATORS 64 /* in one session */
#define PYROPROF_MAX_PROBES 256 /* in one allocator */
#define PYROPROF_MAX_TRIGGERS 16 /* in one session */
#define PYROPROF_TRIGGER_BURST 64
#define PYROPROF_MAX_SYMBOL 512 /* with its NUL */
#define PYROPROF_LISTED_WAITS 128 /* threads in one LIST_WAITS */
#define PYROPROF_MAX_WALKERS 16384 /* in one session */
#define PYROPROF_LAYOUT_WALKERS 16 /* for one address-space hash */
#define PYROPROF_MAX_STEPS 256 /* instructions in one walker */
#define PYROPROF_WALK_SLOTS 16
#define PYROPROF_WALK_DEPTH 12 /* how deeply loops and groups can nest */
#define PYROPROF_WALK_FUEL 65536 /* the limit on walkers' work in one sample */
#define PYROPROF_MAX_COPY_SIZE 32768
#define PYROPROF_MAX_ITEMS_SIZE (1U << 17) /* in one sample */
#define PYROPROF_WALKING_RING_SIZE(stack) ((stack) + PYROPROF_MAX_ITEMS_SIZE + 32768)
#define PYROPROF_SEEN_NS_BITS 33 /* a key is described again within 2 to this power ns */
#define PYROPROF_MAX_KERNEL_FRAMES 128
#define PYROPROF_MAX_CHAIN_FRAMES 1024
#define PYROPROF_MIN_PERIOD_NS 100000ULL
#define PYROPROF_MAX_PERIOD_NS 1000000000ULL
#define PYROPROF_MIN_RING_SIZE (1U << 16)
#define PYROPROF_MAX_RING_SIZE (1U << 28)
#define PYROPROF_MAX_STACK_SIZE (1U << 20)
#define PYROPROF_RAM_DIVISOR 4 /* all sessions' rings together get at most RAM divided by this */

/*
 * A session is controlled over generic netlink, from any network namespace. Every command but
 * GET_INFO carries SESSION_FD, which both names the session and authorises the sender. Errors come
 * with a message in the extended acknowledgement, if the kernel supports that.
 */
enum pyroprof_command {
	PYROPROF_CMD_UNSPEC,
	/* Replies with ABI_MAJOR, ABI_MINOR, RELEASE and, from 1.1, FEATURES. Anyone may ask. */
	PYROPROF_CMD_GET_INFO,
	/*
	 * Takes PERIOD_NS, RING_SIZE, WATERMARK, STACK_SIZE and BLIND_STACK_SIZE, and may take
	 * TRACK_CGROUPS, TYPES (by default, CPU samples), WALKING and CPUS (by default, all). Only
	 * while stopped. RING_SIZE and WALKING cannot change after the first START.
	 */
	PYROPROF_CMD_CONFIGURE,
	/*
	 * Takes PID or CGROUP_FD. Only while stopped. A task is sampled if it matches any target,
	 * or if there is none. The root of a v1 hierarchy, once unmounted, cannot be mounted again
	 * while a session has it as a target. A process whose fork() is unfinished gives EAGAIN.
	 */
	PYROPROF_CMD_ADD_TARGET,
	/*
	 * Fails with ENOMEM if the rings cannot be allocated, or would take over half of the
	 * available memory. Try a smaller size in a new session. From Linux 5.14, rings are charged
	 * to the opener's cgroup.
	 */
	PYROPROF_CMD_START,
	/*
	 * After the reply, nothing more is written to the rings. START may follow, but gives EBUSY
	 * if it would watch heaps a second time.
	 */
	PYROPROF_CMD_STOP,
	/* Replies with COUNTERS. */
	PYROPROF_CMD_GET_COUNTERS,
	/*
	 * These take CGROUP_ID, at any time. GET replies with CGROUP_PATH and CGROUP_STATE. SET
	 * takes STRIDE, and may take TYPES (by default, all). ENOENT means that the session is not
	 * tracking that cgroup, which may change at the cgroup's next sample.
	 */
	PYROPROF_CMD_GET_CGROUP,
	PYROPROF_CMD_SET_CGROUP,
	PYROPROF_CMD_FORGET_CGROUP,
	/*
	 * The next six are from 1.2, and need a running session with the matching TYPES. LIST_WAITS
	 * takes TIME, which should be a moment ago. For each thread that had been blocked for a
	 * while by then, it records the wait up to TIME, and later records leave that part out.
	 * After EAGAIN, read the rings and repeat the command with the same TIME.
	 */
	PYROPROF_CMD_LIST_WAITS,
	/* Takes PID. Probes are inserted at its next mmap(), or at the next ADD_ALLOCATOR. */
	PYROPROF_CMD_WATCH_HEAP,
	/* Takes PID. Each probe is removed from the process when it is next hit. */
	PYROPROF_CMD_UNWATCH_HEAP,
	/* Takes PID and TIME. Forgets the blocks sampled before TIME, as after an exec or exit. */
	PYROPROF_CMD_FORGET_HEAP,
	/*
	 * ADD takes ALLOCATOR, FILE_FD and PROBES, and holds the file until REMOVE or the session's
	 * end. REMOVE takes ALLOCATOR. If the same probes are added twice, no block is counted
	 * twice. EBUSY means that the file was rewritten while it still had probes.
	 *
	 * Both commands can wait for the file or for any process. So they run in order in the
	 * background, and are acknowledged when they finish. They give ENOBUFS if 128 are already
	 * queued. The last close of the device waits while probes are being removed, but after a
	 * second without progress it leaves the rest to the background.
	 */
	PYROPROF_CMD_ADD_ALLOCATOR,
	PYROPROF_CMD_REMOVE_ALLOCATOR,
	/*
	 * The next three are from 1.3, and need WALKING. GET_LAYOUT takes PID, and replies with
	 * LAYOUT, the process's address-space hash. EAGAIN means that the process is inside exec.
	 */
	PYROPROF_CMD_GET_LAYOUT,
	/*
	 * These take LAYOUT and WALKER, at any time. ADD also takes STEPS, and may take PARKS. It
	 * can give EEXIST, and gives ENOSPC at MAX_WALKERS or LAYOUT_WALKERS or, rarely, sooner.
	 */
	PYROPROF_CMD_ADD_WALKER,
	PYROPROF_CMD_REMOVE_WALKER,
	/*
	 * From 1.4. Takes PERIOD_NS, while running. Nothing else is interrupted, not even the
	 * watching of heaps. After any error but EINVAL, some CPU has no timer until the command is
	 * sent again.
	 */
	PYROPROF_CMD_SET_PERIOD,
	/*
	 * The rest are from 1.6, and take TRIGGER. ADD_TRIGGER also takes DEFINITION and, for a
	 * kernel function, SYMBOL. Only while stopped. A trigger that cannot be started does not
	 * fail START, so check it afterwards with GET_TRIGGER, which replies with TRIGGER_STATE.
	 */
	PYROPROF_CMD_ADD_TRIGGER,
	PYROPROF_CMD_GET_TRIGGER,
	/*
	 * While running, for any kind but UPROBES. A pause takes the probe out of the kernel. A
	 * resumption also tries again for counters that were refused or taken away.
	 */
	PYROPROF_CMD_PAUSE_TRIGGER,
	PYROPROF_CMD_RESUME_TRIGGER,
	/*
	 * For the kind UPROBES, these do what WATCH_HEAP, UNWATCH_HEAP, ADD_ALLOCATOR and
	 * REMOVE_ALLOCATOR do for heaps. Each trigger has its own processes and files. ADD_PROBES
	 * takes USER_PROBES in place of PROBES. If one file is added twice, only the older probes
	 * give events, so adding and removing it again extends those to newly watched processes.
	 */
	PYROPROF_CMD_WATCH_PROCESS,
	PYROPROF_CMD_UNWATCH_PROCESS,
	PYROPROF_CMD_ADD_PROBES,
	PYROPROF_CMD_REMOVE_PROBES,
};

enum pyroprof_attribute {
	PYROPROF_A_UNSPEC,
	PYROPROF_A_SESSION_FD, /* u32: the sender's descriptor of the device */
	PYROPROF_A_ABI_MAJOR, /* u32 */
	PYROPROF_A_ABI_MINOR, /* u32 */
	PYROPROF_A_RELEASE, /* string, for people */
	PYROPROF_A_PERIOD_NS, /* u64: between one CPU's ticks */
	PYROPROF_A_RING_SIZE, /* u32: data bytes in each ring; a power of two */
	/* u32: poll() reports a ring that is this full, or dropping. At most half of RING_SIZE. */
	PYROPROF_A_WATERMARK,
	PYROPROF_A_STACK_SIZE, /* u32: the most user stack to copy; at most half of RING_SIZE */
	/* u32: how much to copy if the stack's top is unknown, or is not within STACK_SIZE. */
	PYROPROF_A_BLIND_STACK_SIZE,
	PYROPROF_A_PID, /* u32: this process, its threads and its descendants, now and later */
	/* u32: a cgroup's directory, in v2 or under a v1 controller; includes its descendants. */
	PYROPROF_A_CGROUP_FD,
	PYROPROF_A_COUNTERS, /* array of u64, by enum pyroprof_counter, summed over CPUs */
	PYROPROF_A_TRACK_CGROUPS, /* u32: enum pyroprof_tracking */
	PYROPROF_A_CGROUP_ID, /* u64: from a sample */
	PYROPROF_A_CGROUP_PATH, /* string: from its hierarchy's root, in any cgroup namespace */
	PYROPROF_A_CGROUP_STATE, /* struct pyroprof_cgroup_state */
	/*
	 * u32: the sampling divisor. One tick in this many is sampled, chosen at random. With 0, no
	 * event of any type is sampled.
	 */
	PYROPROF_A_STRIDE,
	PYROPROF_A_FEATURES, /* u32: PYROPROF_FEATURE_ bits */
	PYROPROF_A_TYPES, /* u32: PYROPROF_TYPE() bits of the types that are a pyroprof_sample */
	PYROPROF_A_TIME, /* u64: on the samples' clock */
	PYROPROF_A_ALLOCATOR, /* u32: a number that the reader chooses */
	PYROPROF_A_FILE_FD, /* u32: a regular file; O_PATH will do */
	PYROPROF_A_PROBES, /* array of struct pyroprof_probe, which are added in this order */
	PYROPROF_A_WALKING, /* u32: 1 for walkers; RING_SIZE must be at least WALKING_RING_SIZE */
	PYROPROF_A_LAYOUT, /* u64: an address-space hash */
	PYROPROF_A_WALKER, /* u64: a number that the reader chooses */
	PYROPROF_A_STEPS, /* array of struct pyroprof_step: a walker's instructions */
	/*
	 * u32: 1 if the runtime builds its locks on condition variables. Every futex wait in a
	 * process with this address-space hash is then marked FUTEX_LOCK.
	 */
	PYROPROF_A_PARKS,
	/* From 1.4. A bitmap: CPU N is sampled if bit N % 8 of byte N / 8 is set. */
	PYROPROF_A_CPUS,
	PYROPROF_A_TRIGGER, /* u32: a number below MAX_TRIGGERS that the reader chooses */
	PYROPROF_A_DEFINITION, /* struct pyroprof_trigger */
	PYROPROF_A_SYMBOL, /* string: FUNCTION, or MODULE:FUNCTION */
	PYROPROF_A_TRIGGER_STATE, /* struct pyroprof_trigger_state */
	PYROPROF_A_USER_PROBES, /* array of struct pyroprof_user_probe */
	__PYROPROF_A_COUNT,
};

/* Where a heap probe is. All but the first two are function entries, with these arguments. */
enum pyroprof_role {
	PYROPROF_ROLE_RETURN, /* a return instruction that an allocating function can reach */
	PYROPROF_ROLE_HAND_OVER, /* a tail call that returns its first argument, like memset */
	PYROPROF_ROLE_FREE, /* (block) */
	PYROPROF_ROLE_MALLOC, /* (size) */
	PYROPROF_ROLE_CALLOC, /* (count, size) */
	PYROPROF_ROLE_REALLOC, /* (block, size) */
	PYROPROF_ROLE_MEMALIGN, /* (alignment, size) */
	PYROPROF_ROLE_POSIX_MEMALIGN, /* (where to store the block, alignment, size) */
	__PYROPROF_ROLE_COUNT,
};

/* An @offset in the middle of an instruction breaks the watched processes, as in a debugger. */
struct pyroprof_probe {
	__u64 offset; /* in the file */
	__u64 role;
};

enum pyroprof_operand_kind {
	PYROPROF_OPERAND_ONE, /* each event has size 1; or a counter's period */
	PYROPROF_OPERAND_CONSTANT, /* @offset itself */
	PYROPROF_OPERAND_REGISTER, /* in a function: register @number, as in a sample's */
	PYROPROF_OPERAND_MEMORY, /* at a uprobe: the memory at that register plus @offset */
	PYROPROF_OPERAND_FIELD, /* at a tracepoint: the bytes at @offset of its record */
	__PYROPROF_OPERAND_COUNT,
};

/* Where an event's size is. A negative value counts as 0, and an unreadable one loses the event. */
struct pyroprof_operand {
	__u8 kind, number;
	__u8 size; /* 1, 2, 4 or 8 bytes, unless the kind is ONE */
	__u8 is_signed;
	__s32 offset;
};

enum pyroprof_trigger_kind {
	PYROPROF_TRIGGER_PERF, /* a perf event on each sampled CPU */
	PYROPROF_TRIGGER_KPROBE, /* EPERM for a function of the module's own */
	PYROPROF_TRIGGER_UPROBES, /* after a STOP it cannot start again, and has the error EBUSY */
	__PYROPROF_TRIGGER_COUNT,
};

/*
 * The event comes just before a context switch, when an irq_work would be too late for the user
 * stack. So that is copied at once.
 */
#define PYROPROF_TRIGGER_BEFORE_SWITCH (1U << 0)
/*
 * A hardware counter takes the timer's place, and gives CPU samples that weigh PERIOD_NS each.
 * @period is then its count in one second of CPU time.
 */
#define PYROPROF_TRIGGER_TICKS (1U << 1)

/*
 * @type and @config are as in struct perf_event_attr. With a @period of 0, perf adjusts the period
 * to give one overflow in each PERIOD_NS. A tracepoint's must be 1. A PMU with a dynamic type takes
 * only the first word of @config, so perf's own kprobes and uprobes cannot be made this way.
 */
struct pyroprof_trigger {
	__u16 kind, flags;
	__u32 type;
	__u64 config[3];
	__u64 period;
	struct pyroprof_operand size; /* UPROBES have their own instead */
};

/* @semaphore is a USDT probe's, as an offset in the file; or 0. It needs FEATURE_SEMAPHORES. */
struct pyroprof_user_probe {
	__u64 offset, semaphore;
	struct pyroprof_operand size;
};

/* The counts run from the session's opening. */
struct pyroprof_trigger_state {
	__u64 hits; /* in every task, whether or not it is a target */
	__u64 busiest_hits; /* each GET_TRIGGER adds the most that one CPU has had since the last */
	__u64 lost, lost_weight; /* samples that were chosen, and never reached a ring */
	__u64 missed; /* hits inside another kprobe's handler, which the kernel did not report */
	__u32 error; /* the errno of the latest failure to start, or 0 */
	__u32 cpus; /* for PERF: the CPUs on which it is counting now */
	__u32 failed_cpus; /* those on which it could not be opened */
	__u32 displaced_cpus; /* those on which another user of perf has its counter */
};

/*
 * A walker's instructions are called steps, and its 64-bit registers are called slots. Slots start
 * as zero, except for THREAD_POINTER, and slot 0 is never written. Each step computes an address:
 * slot @base, plus slot @index times @scale, plus @offset.
 *
 * Steps run in order. GROUP, LIST and ARRAY have a body, which is the @size steps that follow. A
 * step can fail, as a read of missing memory does. That ends the current iteration of the innermost
 * body, or the whole walker if there is no body.
 *
 * Fuel limits the work in one sample. A step or an iteration costs at most 1, and every 64 bytes
 * copied or hashed cost 1. A read that faults costs 64 more, while a read below address 4096 simply
 * fails. A walker that runs out of fuel, time or room for its output ends with a CUT item.
 */
enum pyroprof_action {
	PYROPROF_STEP_SET, /* @slot gets the address */
	PYROPROF_STEP_LOAD, /* @slot gets the @size bytes at the address, masked by @limit */
	PYROPROF_STEP_REGISTER, /* @slot gets the user register numbered @size; 0 if invalid */
	PYROPROF_STEP_REQUIRE, /* fails if the address is above @limit */
	PYROPROF_STEP_NOTE, /* emits an item with tag @size and the address's low 32 bits */
	/*
	 * Emits an item with tag @size, and bytes copied from the address. Their number is the
	 * value of @slot, capped at @limit; or @limit, if @slot is 0. The item's value is 1 if the
	 * cap applied.
	 */
	PYROPROF_STEP_COPY,
	/*
	 * Deduplicates a description, such as a function's name. Emits a KEY, which is a hash of
	 * the items of this iteration so far. If this CPU has recently written the same key to its
	 * ring, those items are dropped and the step fails.
	 */
	PYROPROF_STEP_ONCE,
	PYROPROF_STEP_GROUP, /* runs its body once; @limit is 0 or GROUP_REPEATABLE */
	/*
	 * Until @slot is 0: runs its body, and then loads @slot from the address. Emits a CUT if
	 * that load fails.
	 */
	PYROPROF_STEP_LIST,
	PYROPROF_STEP_ARRAY, /* while @slot is below the address: runs its body, and adds @limit */
	__PYROPROF_STEP_COUNT,
};

#define PYROPROF_SLOT_THREAD_POINTER 1

/*
 * From 1.4. If a read finds its page missing, the innermost repeatable group around it ends, and
 * one ABSENT item replaces all of the group's items. The reader can then run the group's body
 * again, from the slots in that item. Outside such groups, only a page in swap gives an ABSENT. A
 * repeatable group should run ONCE at most once, since only its last key is described again.
 */
#define PYROPROF_GROUP_REPEATABLE 1

struct pyroprof_step {
	__u8 action, slot, base, index;
	__s16 scale;
	__u16 size;
	__u64 offset, limit;
};

enum pyroprof_item_tag {
	PYROPROF_ITEM_WALKER, /* holds the u64 id of the walker that emitted the next items */
	PYROPROF_ITEM_KEY, /* holds a u64 key; its value is the size of the description, or 0 */
	PYROPROF_ITEM_CUT, /* the output is truncated here */
	PYROPROF_ITEM_ABSENT, /* from 1.4; holds a struct pyroprof_absence */
	PYROPROF_ITEM_FIRST_OWN = 16, /* the lowest tag that a walker may choose */
};

/* One output record of a walker. @size bytes follow it, padded with zeros to a multiple of 8. */
struct pyroprof_item {
	__u16 tag, size;
	__u32 value;
};

/* A missing page that a walker needed. The reader may bring it in by reading it. */
struct pyroprof_absence {
	__u64 page; /* its address */
	__u32 swapped; /* 1 if it is in swap; 0 if it may be a file's, or not mapped at all */
	__u32 repeatable; /* 1 if the item's value is the index of a repeatable group's step */
	__u64 slots[PYROPROF_WALK_SLOTS];
};

/* What a kernel may lack. A request that needs a missing feature gives EOPNOTSUPP. */
#define PYROPROF_FEATURE_TREE_TARGETS (1U << 0) /* ADD_TARGET takes PID */
#define PYROPROF_FEATURE_CGROUPS (1U << 1) /* cgroups as targets and in samples */
#define PYROPROF_FEATURE_KERNEL_STACKS (1U << 2) /* whole stacks, not only the leaf */
#define PYROPROF_FEATURE_SYSCALL_STACKS (1U << 3) /* user stacks under system calls */
#define PYROPROF_FEATURE_WAITS (1U << 4) /* BLOCK, MUTEX and RUNQUEUE records */
#define PYROPROF_FEATURE_KERNEL_LOCKS (1U << 5) /* MUTEX records for the kernel's own locks */
#define PYROPROF_FEATURE_FAULTS (1U << 6)
#define PYROPROF_FEATURE_HEAP (1U << 7)
#define PYROPROF_FEATURE_WALKERS (1U << 8)
#define PYROPROF_FEATURE_CPU_MASK (1U << 9)
#define PYROPROF_FEATURE_SET_PERIOD (1U << 10)
#define PYROPROF_FEATURE_COST (1U << 11) /* the counters from TIMED_NS to MEMORY */
#define PYROPROF_FEATURE_TRIGGERS (1U << 12)
#define PYROPROF_FEATURE_KPROBES (1U << 13)
#define PYROPROF_FEATURE_UPROBES (1U << 14)
#define PYROPROF_FEATURE_SEMAPHORES (1U << 15)

enum pyroprof_tracking {
	PYROPROF_TRACK_NONE,
	PYROPROF_TRACK_COPY,
	/* A cgroup gives no stacks until its first SET_CGROUP, which needs room to track it. */
	PYROPROF_TRACK_WITHHOLD,
};

/* The counts run from the cgroup's first sample, and may be off by a few around a FORGET_CGROUP. */
struct pyroprof_cgroup_state {
	__u64 copied; /* samples written to a ring with their stacks */
	__u64 skipped; /* ticks at which no stack was read */
	__u64 removed; /* 1 once its directory has gone */
};

/*
 * Counters run from the session's opening. The DROP counters are for CPU samples, and LOST for the
 * rest.
 */
enum pyroprof_counter {
	PYROPROF_COUNT_SAMPLES, /* written to a ring */
	PYROPROF_COUNT_STACK_BYTES, /* bytes of user stack in those samples */
	PYROPROF_COUNT_DROP_RING_FULL,
	PYROPROF_COUNT_DROP_BAD_TAIL, /* the reader stored an impossible tail */
	PYROPROF_COUNT_DROP_NESTED, /* the CPU was already taking a sample */
	PYROPROF_COUNT_DROPPED_NS, /* the weight of all dropped samples */
	PYROPROF_COUNT_CPU_FAILURES, /* a CPU came online and could not be sampled */
	PYROPROF_COUNT_CGROUP_MISSES, /* samples whose cgroup could not be tracked */
	PYROPROF_COUNT_TABLE_MISSES, /* waits and heap blocks missed because a table was full */
	PYROPROF_COUNT_LOST, /* see below */
	/* The next four are from 1.5. The handlers' whole time is the sum of the first two. */
	PYROPROF_COUNT_TIMED_NS = PYROPROF_COUNT_LOST + 14, /* in ticks, captures and wake-ups */
	PYROPROF_COUNT_ESTIMATED_NS, /* in the other probes, from timing some of their calls */
	PYROPROF_COUNT_LONGEST_NS, /* not a sum: the longest that a handler kept interrupts off */
	PYROPROF_COUNT_MEMORY, /* the bytes that the session's rings and tables take now */
	__PYROPROF_COUNT_MAX,
};

/*
 * For a record type from BLOCK to HEAP_CALLS: the index of the counter of its dropped records. The
 * next counter is their total weight.
 */
#define PYROPROF_COUNT_LOST_OF(type) (PYROPROF_COUNT_LOST + 2 * ((type)-PYROPROF_RECORD_BLOCK))

/*
 * Rings
 * -----
 * A CPU has a ring from the first moment that it is online in a started session. Map it with
 * MAP_SHARED, at an offset of the CPU's number in pages, and a length of one page plus RING_SIZE.
 * ENXIO means that it has none yet. The page holds this header, and the data follow it. Mappings
 * are left out of fork() and core dumps.
 *
 * @head and @tail count bytes and never wrap; a position in the data is either one modulo
 * RING_SIZE. The reader loads @head with acquire ordering, reads the records before it, and stores
 * @tail with release ordering. The module reads nothing from the mapping but @tail.
 */
struct pyroprof_ring_header {
	__u64 head;
	__u64 reserved[15]; /* keeps the two writers on separate cache lines */
	__u64 tail;
};

enum pyroprof_record_type {
	PYROPROF_RECORD_PADDING, /* fills the end of the data, so that no record wraps */
	PYROPROF_RECORD_CPU_SAMPLE, /* this and the next five are a struct pyroprof_sample */
	PYROPROF_RECORD_BLOCK, /* nanoseconds from a switch-out to the wake-up */
	PYROPROF_RECORD_MUTEX, /* the same, with FUTEX_LOCK; or nanoseconds at a kernel lock */
	PYROPROF_RECORD_RUNQUEUE, /* nanoseconds of being runnable, and not running */
	PYROPROF_RECORD_FAULT, /* page faults */
	PYROPROF_RECORD_ALLOCATION, /* bytes, at the allocator's return */
	PYROPROF_RECORD_FREE, /* struct pyroprof_heap_note: a sampled block is being freed */
	/* A struct pyroprof_heap_note that counts probe hits, so the reader knows their cost. */
	PYROPROF_RECORD_HEAP_CALLS,
	PYROPROF_RECORD_EVENT, /* from 1.6: a struct pyroprof_sample from a trigger */
	PYROPROF_RECORD_UPROBE_HITS, /* the same as HEAP_CALLS, for a trigger */
};

#define PYROPROF_TYPE(record_type) (1U << (record_type))

/* In SET_CGROUP, each trigger has a bit of TYPES to itself. */
#define PYROPROF_TRIGGER_TYPE(trigger) (1U << 16 << (trigger))

/*
 * An EVENT is drawn, and its weight is counted, as if its size were at least 1 and at most this. So
 * it stands for @weight divided by that size, in events.
 */
#define PYROPROF_MAX_DRAWN_SIZE (1ULL << 32)

struct pyroprof_record {
	__u32 size; /* of the whole record; a multiple of 8 */
	__u16 type;
	__u16 fixed_size; /* of the structure that starts with this one */
};

/* A part of variable length. @offset counts from the start of the record, in multiples of 8. */
struct pyroprof_span {
	__u32 offset;
	__u32 size;
};

#define PYROPROF_SAMPLE_KERNEL_THREAD (1U << 0)
#define PYROPROF_SAMPLE_32BIT (1U << 1) /* the user code is 32-bit */
#define PYROPROF_SAMPLE_STACK_BLIND (1U << 2) /* unknown stack top: the copy may stop short */
#define PYROPROF_SAMPLE_STACK_HOLES (1U << 3) /* missing pages, which read as zeros */
#define PYROPROF_SAMPLE_KERNEL_CUT (1U << 4) /* the kernel stack lacks its outer frames */
#define PYROPROF_SAMPLE_WITHHELD (1U << 5) /* no stacks: see PYROPROF_TRACK_WITHHOLD */
#define PYROPROF_SAMPLE_OPEN (1U << 6) /* an unfinished wait; the reader must copy the stack */
#define PYROPROF_SAMPLE_IOWAIT (1U << 7)
#define PYROPROF_SAMPLE_FUTEX_LOCK (1U << 8) /* in a futex wait on what looks like a held lock */
#define PYROPROF_SAMPLE_LATE (1U << 9) /* the chain or the copy was cut short for lack of time */
#define PYROPROF_SAMPLE_CHAIN_SWAPPED (1U << 10) /* the chain ends at a page in @swapped */
#define PYROPROF_SAMPLE_MOVED_ON (1U << 11) /* the user stack was gone before it could be read */

/*
 * @time: CLOCK_MONOTONIC of the initial time namespace, in nanoseconds.
 * @weight: the nanoseconds of CPU time that the sample stands for. The timer skips ticks that it
 *	missed, so this is the time since the CPU's last tick, or one period if that tick was idle.
 *	In other types of record, it is the total size of the events that the sample stands for.
 * @pid, @tid: 0 once reaped, or outside the session's PID namespace; user state is then left out.
 * @comm: the thread's name, padded with NULs.
 * @stride: the sampling divisor of the task's cgroup, by which @weight has been multiplied.
 * @valid_registers: bit N is set if register N is valid. The others are zero.
 * @stack_address: where @stack was copied from; below the stack pointer by the ABI's red zone.
 * @kernel_frames: u64s; the interrupted address, then return addresses. Empty in user mode.
 *	In a wait they start inside the module or the scheduler.
 * @registers: u64s, by the 64-bit architecture's DWARF numbers. On x86-64 those are rax, rdx, rcx,
 *	rbx, rsi, rdi, rbp, rsp, r8 to r15 and rip; on arm64, x0 to x30, sp and pc. Empty, as are
 *	@chain and @stack, in a kernel thread and inside exec and exit.
 * @chain: u64s; the return addresses along the frame pointers, innermost first. Unchecked: code
 *	without frame pointers gives noise.
 * @stack: the live part of the user stack. It holds the target's secrets.
 * @cgroup: the id of the task's cgroup, or 0 if cgroups are not tracked.
 * @runtime: the thread's CPU time, in nanoseconds, when the scheduler last accounted for it. It is
 *	0 in a softirq if the scheduler may leave softirqs out. From 1.1.
 * @drops: how many CPU samples the session has dropped so far, on all CPUs. From 1.1.
 * @event_size: the sampled event's own nanoseconds, count or bytes; 0 for a tick. From 1.2.
 * @block: the address that was allocated; or 0, if its free will not be reported. From 1.2.
 * @unread_stack: with OPEN, how many bytes at @stack_address are live. From 1.2.
 * @layout, @thread_pointer: the process's address-space hash, and the thread's TLS base. Both are 0
 *	if @registers is empty, in 32-bit code, and without WALKING. From 1.3.
 * @items: struct pyroprof_items, the output of the walkers. Empty with OPEN. From 1.3.
 * @swapped: u64s; the addresses of the pages that @stack and @chain needed, and that were in swap.
 *	A sample that has any wakes the reader. From 1.4.
 * @far_top: with STACK_BLIND, a stack top that is somewhat further away than STACK_SIZE, as when a
 *	frame is huge; or 0. It is rounded up to a block. From 1.4.
 * @far_stack: struct pyroprof_stack_blocks; those between @stack and @far_top that are in memory,
 *	highest first; or only the first few, if all would exceed STACK_SIZE. They hold secrets too.
 *	Empty with OPEN, and while the ring is short of room. From 1.4.
 * @trigger: the number of an EVENT's trigger. From 1.6.
 */
struct pyroprof_sample {
	struct pyroprof_record record;
	__u64 time;
	__u64 weight;
	__u32 pid;
	__u32 tid;
	char comm[16];
	__u32 flags;
	__u32 stride;
	__u64 valid_registers;
	__u64 stack_address;
	struct pyroprof_span kernel_frames;
	struct pyroprof_span registers;
	struct pyroprof_span chain;
	struct pyroprof_span stack;
	__u64 cgroup;
	__u64 runtime;
	__u64 drops;
	__u64 event_size;
	__u64 block;
	__u64 unread_stack;
	__u64 layout;
	__u64 thread_pointer;
	struct pyroprof_span items;
	struct pyroprof_span swapped;
	__u64 far_top;
	struct pyroprof_span far_stack;
	__u32 trigger;
	__u32 reserved;
};

#define PYROPROF_STACK_BLOCK_SIZE 4096U

struct pyroprof_stack_block {
	__u64 address; /* a multiple of the size */
	__u8 bytes[PYROPROF_STACK_BLOCK_SIZE];
};

struct pyroprof_heap_note {
	struct pyroprof_record record;
	__u64 time;
	__u64 value; /* the block's address; or how many calls this stands for */
	__u32 pid;
	union {
		__u32 reserved;
		__u32 trigger; /* for UPROBE_HITS */
	};
};

#endif
