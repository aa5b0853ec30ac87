// SPDX-License-Identifier: Apache-2.0
#include "symbolize/causes.h"

#include <fnmatch.h>

/* Globs, since compilers add suffixes and kernels rename functions. The first match wins. */
static const struct {
	enum clue clue;
	bool in_kernel;
	const char *pattern;
} rows[] = {
	{ CLUE_OURS, true,
	  "@(*irq_work*|finish_task_switch*|__schedule|__sched_text_start|__switch_to*|"
	  "*contention_on_end*|__traceiter_contention_end|trace_contention_end*)" },
	{ CLUE_LOCK, true,
	  "@(*mutex_lock*|rwsem_down*|call_rwsem_down*|percpu_rwsem_wait*|__down*|rwbase_*|"
	  "rt_spin_lock*|rtlock_*|*locks_lock_*|*_setlk*|*sys_flock|*semtimedop*|do_lock_file_wait*)" },
	{ CLUE_SLEEP, true, "@(*nanosleep*|msleep*|*sys_pause|*sigsuspend*)" },
	{ CLUE_NETWORK, true,
	  "@(tcp_*|udp_*|inet_*|inet6_*|sk_*wait*|sock_*|unix_*|__skb_*|rpc_wait*|p9_client_*)" },
	{ CLUE_POLL, true,
	  "@(ep_poll*|*epoll_*wait*|*sys_poll*|*sys_ppoll*|do_poll*|*sys_select*|do_select*)" },
	{ CLUE_DISK, true,
	  "@(io_schedule*|blk_*|submit_bio*|*fsync*|jbd2_*|xlog_*|xfs_log_*|balance_dirty_pages*|"
	  "wait_on_page*|folio_wait*|wb_wait*|*sync_inodes*)" },
	/* The lock waits of PostgreSQL, MySQL, MariaDB and SQLite. */
	{ CLUE_LOCKER, false,
	  "@(ProcSleep|WaitOnLock|LockAcquire?(Extended)|LWLockAcquire*|LWLockWaitForVar|XactLockTableWait|"
	  "LockBufferForCleanup|lock_wait?(_suspend_thread)?(\\(*)|MDL_context::acquire_lock*|"
	  "sqliteDefaultBusyCallback|sqlite3InvokeBusyHandler)" },
	{ CLUE_RELOCK, false, "*pthread_mutex_@(cond_|timed|)lock*" },
	{ CLUE_PARKED, false,
	  "@(ObjectMonitor::?([Rr]e)[Ee]nter*|java.util.concurrent.locks.*Lock.@(lock*|*Lock*))" },
	{ CLUE_IDLE, false,
	  "@(*pthread_cond_*wait*|*sem_*wait*|*pthread_*join*|*pthread_barrier_wait*|cnd_*wait|"
	  "*[Cc]ondvar*|*thread*park*|runtime.notesleep|runtime.notetsleep*)" },
};

static bool is_listed(const char *function, const text_list *patterns)
{
	for (size_t i = 0; patterns && i < patterns->len; i++) {
		if (!fnmatch(patterns->at[i], function, 0))
			return true;
	}
	return false;
}

static enum clue clue_of(const char *function, bool in_kernel)
{
	for (size_t i = 0; i < ARRAY_SIZE(rows); i++) {
		if (rows[i].in_kernel == in_kernel &&
		    !fnmatch(rows[i].pattern, function, FNM_EXTMATCH))
			return rows[i].clue;
	}
	return CLUE_NONE;
}

uint8_t *causes_find_clues(const struct interval *interval, const Pprof__Profile *message,
			   const uint64_t *location_ids, const text_list *lock_functions)
{
	uint8_t *clues = xzalloc(interval->locations.len);

	vec_for_each(at, &interval->locations) {
		const Pprof__Location *location = message->location[location_ids[(*at)->index] - 1];
		enum binary_kind kind = (*at)->mapping->kind;
		enum clue clue = CLUE_NONE;

		for (size_t i = 0; i < location->n_line && !clue; i++) {
			int64_t name = message->function[location->line[i]->function_id - 1]->name;

			clue = clue_of(message->string_table[name], kind == BINARY_KERNEL);
			/* A script's function may well have the name of one in the C library. */
			if (kind == BINARY_SCRIPT && clue != CLUE_PARKED)
				clue = CLUE_NONE;
			if (is_listed(message->string_table[name], lock_functions))
				clue = CLUE_LOCKER;
		}
		clues[(*at)->index] = clue;
	}
	return clues;
}

size_t causes_own_frames(const struct stack *stack, const uint8_t *clues)
{
	size_t count = stack->key.kernel_depth;

	while (count && clues[stack->locations[count - 1]] != CLUE_OURS)
		count--;
	return count;
}

static enum clue first_clue(const struct stack *stack, const uint8_t *clues, size_t from,
			    size_t end)
{
	while (from < end && !clues[stack->locations[from]])
		from++;
	return from < end ? clues[stack->locations[from]] : CLUE_NONE;
}

static bool has_clue(const struct stack *stack, const uint8_t *clues, enum clue clue)
{
	for (size_t i = 0; i < stack->key.depth; i++) {
		if (clues[stack->locations[i]] == clue)
			return true;
	}
	return false;
}

bool causes_is_idle(const struct stack *stack, const uint8_t *clues)
{
	const struct stack_key *key = &stack->key;

	if (has_clue(stack, clues, CLUE_PARKED) || has_clue(stack, clues, CLUE_LOCKER))
		return false;
	return key->hints & HINT_FUTEX_LOCK &&
	       first_clue(stack, clues, key->kernel_depth, key->depth) == CLUE_IDLE;
}

const char *causes_name(const struct stack *stack, const uint8_t *clues)
{
	static const char *const names[] = {
		[CLUE_DISK] = "disk", "network", "sleep", "lock", "poll"
	};

	if (stack->key.hints & HINT_IOWAIT)
		return names[CLUE_DISK];
	if (has_clue(stack, clues, CLUE_LOCKER))
		return names[CLUE_LOCK];
	if (stack->key.hints & HINT_FUTEX_LOCK)
		return causes_is_idle(stack, clues) ? "other" : names[CLUE_LOCK];
	return names[first_clue(stack, clues, causes_own_frames(stack, clues),
				stack->key.kernel_depth)]
		       ?: "other";
}
