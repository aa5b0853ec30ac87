// SPDX-License-Identifier: Apache-2.0
#include "source/kernel_cost.h"

#include <pthread.h>

#include "base/vec.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* guards the rest */
static VEC(struct kernel_account *) accounts;
static struct kernel_cost closed;

static bool is_timed(const struct kernel_account *account)
{
	return account->control && account->control->features & PYROPROF_FEATURE_COST;
}

void kernel_account_open(struct kernel_account *account)
{
	pthread_mutex_lock(&lock);
	vec_push(&accounts, account);
	closed.timed = is_timed(account);
	pthread_mutex_unlock(&lock);
}

/* The session's own socket belongs to the drain thread. A failure leaves the last counts. */
static void read_counters(struct kernel_account *account)
{
	struct control copy;

	if (!is_timed(account))
		return;
	if (!control_copy(&copy, account->control))
		control_counters(&copy, account->counters);
	control_close(&copy);
}

static void add_times(struct kernel_cost *sum, const uint64_t *counters)
{
	sum->cpu_ns += counters[PYROPROF_COUNT_TIMED_NS] + counters[PYROPROF_COUNT_ESTIMATED_NS];
	sum->estimated_ns += counters[PYROPROF_COUNT_ESTIMATED_NS];
	sum->longest_ns = MAX(sum->longest_ns, counters[PYROPROF_COUNT_LONGEST_NS]);
}

static struct kernel_cost read_accounts(void)
{
	struct kernel_cost sum = closed;

	vec_for_each(account, &accounts) {
		read_counters(*account);
		add_times(&sum, (*account)->counters);
		sum.memory += (*account)->counters[PYROPROF_COUNT_MEMORY] +
			      __atomic_load_n(&(*account)->perf_rings, __ATOMIC_RELAXED);
	}
	closed.peak_memory = sum.peak_memory = MAX(sum.peak_memory, sum.memory);
	return sum;
}

/* Reads every account, since memory is at its peak while one session replaces another. */
void kernel_account_close(struct kernel_account *account)
{
	pthread_mutex_lock(&lock);
	read_accounts();
	add_times(&closed, account->counters);
	for (size_t i = accounts.len; i--;) {
		if (accounts.at[i] == account)
			vec_remove(&accounts, i);
	}
	pthread_mutex_unlock(&lock);
}

struct kernel_cost kernel_cost_now(void)
{
	struct kernel_cost sum;

	pthread_mutex_lock(&lock);
	sum = read_accounts();
	pthread_mutex_unlock(&lock);
	return sum;
}
