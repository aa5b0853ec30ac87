// SPDX-License-Identifier: GPL-2.0-only
#include "compat/tracepoint.h"

#include <linux/delay.h>
#include <linux/tracepoint.h>

#include "compat/compat.h"

#ifndef CONFIG_TRACEPOINTS

int pp_compat_tracepoint_attach(const char *name, void *probe, void *data)
{
	return -EOPNOTSUPP;
}

void pp_compat_tracepoint_detach(const char *name, void *probe, void *data)
{
}

#else

#ifdef HAVE_TRACEPOINT_LIST

struct search {
	const char *name;
	struct tracepoint *found;
};

static void match(struct tracepoint *tracepoint, void *data)
{
	struct search *search = data;

	if (!strcmp(tracepoint->name, search->name))
		search->found = tracepoint;
}

static struct tracepoint *handle_of(const char *name)
{
	struct search search = { .name = name };

	for_each_kernel_tracepoint(match, &search);
	return search.found;
}

#else

/* Before 3.15, registration took the tracepoint's name. */
static const char *handle_of(const char *name)
{
	return name;
}

#endif

int pp_compat_tracepoint_attach(const char *name, void *probe, void *data)
{
	typeof(handle_of(name)) handle = handle_of(name);
	int err = handle ? tracepoint_probe_register(handle, probe, data) : -EOPNOTSUPP;

	/* A failed registration may have been visible for a moment. */
	if (err)
		tracepoint_synchronize_unregister();
	return err;
}

void pp_compat_tracepoint_detach(const char *name, void *probe, void *data)
{
	/* If other probes remain, old kernels allocate here, and keep our probe if that fails. */
	while (tracepoint_probe_unregister(handle_of(name), probe, data) == -ENOMEM)
		msleep(100);
}

#endif

void pp_compat_tracepoint_wait(void)
{
	tracepoint_synchronize_unregister();
}
