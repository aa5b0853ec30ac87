/* SPDX-License-Identifier: Apache-2.0 */
/* What the two halves of the dump of asyncio's tasks share. */
#pragma once

#include "lang/python/objects.h"

#define TASKS_MAX 50000 /* beyond these many, a sample is read */

struct asyncio {
	struct python py;
	uint64_t weak_set; /* the set inside asyncio's WeakSet of tasks, before 3.14 */
	uint64_t searched_at;
	pid_t own_pid; /* as the process sees it; 0 until it is needed and found */
	int coroutine_field; /* of a task, for python_field(); 0 until a task has shown it */
};

/* Appends the event loops that are running. A forked child has its parent's too, but runs none. */
void asyncio_list_loops(struct asyncio *state, object_list *loops);

/* Appends the addresses of tasks, some of which may be done. Returns how many there are in all. */
size_t asyncio_list_tasks(struct asyncio *state, object_list *tasks);
