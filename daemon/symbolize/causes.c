// SPDX-License-Identifier: Apache-2.0
#include "symbolize/causes.h"

#include <fnmatch.h>

/* Globs, since compilers add suffixes and kernels rename functions. The first match wins. */
static const struct {
	enum frame_class result;
	bool in_kernel;
	const char *pattern;
} rows[] = {
	{ CLASS_OURS, true,
	  "@(*irq_work*|finish_task_switch*|__schedule|__sched_text_start|__switch_to*|"
	  "*contention_on_end*|__traceiter_contention_end|trace_contention_end*)" },
	{ CLASS_LOCK, true,
	  "@(*mutex_lock*|rwsem_down*|call_rwsem_down*|percpu_rwsem_wait*|__down*|rwbase_*|"
	  "rt_spin_lock*|rtlock_*|*locks_lock_*|*_setlk*|*sys_flock|*semtimedop*|do_lock_file_wait*)" },
	{ CLASS_SLEEP, true, "@(*nanosleep*|msleep*|*sys_pause|*sigsuspend*)" },
	{ CLASS_NETWORK, true,
	  "@(tcp_*|udp_*|inet_*|inet6_*|sk_*wait*|sock_*|unix_*|__skb_*|rpc_wait*|p9_client_*)" },
	{ CLASS_POLL, true,
	  "@(ep_poll*|*epoll_*wait*|*sys_poll*|*sys_ppoll*|do_poll*|*sys_select*|do_select*)" },
	{ CLASS_DISK, true,
	  "@(io_schedule*|blk_*|submit_bio*|*fsync*|jbd2_*|xlog_*|xfs_log_*|balance_dirty_pages*|"
	  "wait_on_page*|folio_wait*|wb_wait*|*sync_inodes*)" },
	/* The lock waits of PostgreSQL, MySQL, MariaDB and SQLite. */
	{ CLASS_LOCKER, false,
	  "@(ProcSleep|WaitOnLock|LockAcquire?(Extended)|LWLockAcquire*|LWLockWaitForVar|XactLockTableWait|"
	  "LockBufferForCleanup|lock_wait?(_suspend_thread)?(\\(*)|MDL_context::acquire_lock*|"
	  "sqliteDefaultBusyCallback|sqlite3InvokeBusyHandler)" },
	{ CLASS_RELOCK, false, "*pthread_mutex_@(cond_|timed|)lock*" },
	{ CLASS_PARKED, false,
	  "@(ObjectMonitor::?([Rr]e)[Ee]nter*|java.util.concurrent.locks.*Lock.@(lock*|*Lock*))" },
	{ CLASS_IDLE, false,
	  "@(*pthread_cond_*wait*|*sem_*wait*|*pthread_*join*|*pthread_barrier_wait*|cnd_*wait|"
	  "*[Cc]ondvar*|*thread*park*|runtime.notesleep|runtime.notetsleep*)" },
};

bool causes_is_listed(const char *function, const text_list *patterns)
{
	for (size_t i = 0; patterns && i < patterns->len; i++) {
		if (!fnmatch(patterns->at[i], function, 0))
			return true;
	}
	return false;
}

static enum frame_class classify(const char *function, bool in_kernel)
{
	for (size_t i = 0; i < ARRAY_SIZE(rows); i++) {
		if (rows[i].in_kernel == in_kernel &&
		    !fnmatch(rows[i].pattern, function, FNM_EXTMATCH))
			return rows[i].result;
	}
	return CLASS_NONE;
}

/* Most of a wall interval's locations are only in CPU samples, and matching names is slow. */
static bool *find_waits_locations(const struct interval *interval)
{
	bool *in_wait = xzalloc(interval->locations.len + 1);

	for (uint32_t i = 0; i < interval->stacks.count; i++) {
		const struct stack *stack = interval_stack(interval, i);

		for (size_t j = 0; !(stack->key.hints & HINT_RUNNING) && j < stack->key.depth; j++)
			in_wait[stack->locations[j]] = true;
	}
	return in_wait;
}

uint8_t *causes_classify(const struct interval *interval, const Pprof__Profile *message,
			 const uint64_t *location_ids, const text_list *lock_functions)
{
	uint8_t *classes = xzalloc(interval->locations.len);
	bool *in_wait = find_waits_locations(interval);

	vec_for_each(at, &interval->locations) {
		const Pprof__Location *location = message->location[location_ids[(*at)->index] - 1];
		enum binary_kind kind = (*at)->mapping->kind;
		enum frame_class found = CLASS_NONE;

		for (size_t i = 0; in_wait[(*at)->index] && i < location->n_line && !found; i++) {
			int64_t name = message->function[location->line[i]->function_id - 1]->name;

			found = classify(message->string_table[name], kind == BINARY_KERNEL);
			/* A script's function may well have the name of one in the C library. */
			if (kind == BINARY_SCRIPT && found != CLASS_PARKED)
				found = CLASS_NONE;
			if (causes_is_listed(message->string_table[name], lock_functions))
				found = CLASS_LOCKER;
		}
		classes[(*at)->index] = found;
	}
	free(in_wait);
	return classes;
}

size_t causes_own_frames(const struct stack *stack, const uint8_t *classes)
{
	size_t count = stack->key.hints & HINT_RUNNING ? 0 : stack->key.kernel_depth;

	while (count && classes[stack->locations[count - 1]] != CLASS_OURS)
		count--;
	return count;
}

static enum frame_class first_class(const struct stack *stack, const uint8_t *classes, size_t from,
				    size_t end)
{
	while (from < end && !classes[stack->locations[from]])
		from++;
	return from < end ? classes[stack->locations[from]] : CLASS_NONE;
}

static bool has_class(const struct stack *stack, const uint8_t *classes, enum frame_class wanted)
{
	for (size_t i = 0; i < stack->key.depth; i++) {
		if (classes[stack->locations[i]] == wanted)
			return true;
	}
	return false;
}

bool causes_is_idle(const struct stack *stack, const uint8_t *classes)
{
	const struct stack_key *key = &stack->key;

	if (has_class(stack, classes, CLASS_PARKED) || has_class(stack, classes, CLASS_LOCKER))
		return false;
	return key->hints & HINT_FUTEX_LOCK &&
	       first_class(stack, classes, key->kernel_depth, key->depth) == CLASS_IDLE;
}

const char *causes_name(const struct stack *stack, const uint8_t *classes)
{
	static const char *const names[] = {
		[CLASS_DISK] = "disk", "network", "sleep", "lock", "poll"
	};

	if (!stack_is_blocked(&stack->key))
		return stack->key.hints & HINT_RUNNING ? CAUSE_CPU : CAUSE_RUNQUEUE;
	if (stack->key.hints & (HINT_NETWORK | HINT_SLEEP))
		return names[stack->key.hints & HINT_SLEEP ? CLASS_SLEEP : CLASS_NETWORK];
	if (stack->key.hints & HINT_IOWAIT)
		return names[CLASS_DISK];
	if (has_class(stack, classes, CLASS_LOCKER))
		return names[CLASS_LOCK];
	if (stack->key.hints & HINT_FUTEX_LOCK)
		return causes_is_idle(stack, classes) ? "other" : names[CLASS_LOCK];
	return names[first_class(stack, classes, causes_own_frames(stack, classes),
				 stack->key.kernel_depth)]
		       ?: "other";
}
