// SPDX-License-Identifier: Apache-2.0
/* The versions of the kernel's symbols: kallsyms is read again when code is added. */
#include "binary/binaries.h"

#include "base/backoff.h"
#include "binary/jobs.h"

#define KERNEL_FIRST_PAUSE_NS NS_PER_SEC

static void on_kernel_loaded(void *context, const struct helper_reply *reply, int fd)
{
	struct binary *kernel = context;
	struct file_tables *older = kernel->newest->older->tables;

	kernel->newest->tables = binary_take_reply(kernel, reply, fd);
	if (!kernel->newest->tables && older)
		kernel->newest->tables = tables_hold(older);
	kernel->registry->kernel_stale |= reply->outcome == OUTCOME_MISSING;
	/* Without a backoff, code that kallsyms omits, such as hidden BPF, causes rereads. */
	kernel->pause = backoff_next((struct backoff){ KERNEL_FIRST_PAUSE_NS, LONGEST_PAUSE_NS },
				     kernel->pause);
}

static bool in_kernel_text(const struct file_tables *tables, uint64_t address)
{
	return tables && address - tables->info.segments[0].address < tables->info.segments[0].size;
}

static const struct file_version *next_kernel_version(struct binaries *binaries)
{
	if (!binaries->kernel_wanted) {
		binaries->kernel_wanted = xzalloc(sizeof(struct file_version));
		binaries->kernel_wanted->binary = binaries->kernel;
	}
	return binaries->kernel_wanted;
}

/*
 * Kernel frames are unwound without tables, so a sample never waits for kallsyms: it refers to the
 * version that is being read, or is about to be.
 */
const struct file_version *binaries_kernel_version(struct binaries *binaries, uint64_t address)
{
	struct binary *kernel = binaries->kernel;
	const struct file_version *newest = kernel->newest;
	const struct file_version *read = kernel->busy ? newest->older : newest;
	uint64_t start;

	if (in_kernel_text(read->tables, address))
		return read;
	if (!kernel->asked_at || binaries->kernel_stale)
		return next_kernel_version(binaries);
	if (kernel->busy || !read->tables || tables_function(read->tables, address, &start))
		return newest;
	return next_kernel_version(binaries);
}

void binaries_kernel_changed(struct binaries *binaries)
{
	binaries->kernel_stale = true;
	binaries->kernel->pause = MIN(binaries->kernel->pause, KERNEL_FIRST_PAUSE_NS);
}

void binaries_refresh_kernel(struct binaries *binaries, bool urgent)
{
	struct binary *kernel = binaries->kernel;
	struct file_version *wanted = binaries->kernel_wanted;

	if (!wanted || kernel->busy || (!urgent && now_ns() < kernel->asked_at + kernel->pause))
		return;
	wanted->older = kernel->newest;
	kernel->newest = wanted;
	binaries->kernel_wanted = NULL;
	binaries->kernel_stale = false;
	binary_ask(kernel, JOB_LOAD, on_kernel_loaded);
}
