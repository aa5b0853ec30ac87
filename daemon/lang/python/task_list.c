// SPDX-License-Identifier: Apache-2.0
/* Finds asyncio's loops and tasks. Tasks are in a WeakSet before 3.14, and then in lists. */
#include "lang/python/asyncio.h"

#include "process/namespace.h"

#define LOOP_KEY "__asyncio_running_event_loop__"
#define LOOPS_MAX 256
#define INTERPRETERS_MAX 64
#define THREADS_MAX 4096
#define SEARCH_GAP_NS NS_PER_SEC

/* That is the last in the list. */
static uint64_t main_interpreter(struct python *py)
{
	uint64_t interpreter = dump_word(py->dump, py->file.interpreters);

	for (int i = 0; i < INTERPRETERS_MAX; i++)
		interpreter = dump_word(py->dump, interpreter + py->file.at.interpreter_next)
				      ?: interpreter;
	return interpreter;
}

/* In 3.11 the thread has an object that holds the loop, and the pid of the process that ran it. */
static uint64_t loop_of(struct asyncio *state, uint64_t thread)
{
	struct python *py = &state->py;
	uint64_t found = dump_word(py->dump,
				   thread + (py->file.list.thread_loop ?: py->file.at.thread_loop));
	pid_t pid = (pid_t)py->dump->remote.memory.pid;

	if (found && py->file.version < 313)
		found = python_dict_get(py, found, LOOP_KEY);
	if (!found || py->file.version > 311)
		return found;
	state->own_pid = state->own_pid ?: namespace_pid(pid, py->dump->deadline);
	if (!state->own_pid)
		fail(&py->dump->notes[TYPE_WALL],
		     "has its tasks left out, since this kernel does not give its pid in its namespace (mount /proc there)");
	return (pid_t)python_field(py, found, 1) == state->own_pid ? python_field(py, found, 0) : 0;
}

void asyncio_list_loops(struct asyncio *state, object_list *loops)
{
	struct python *py = &state->py;
	uint64_t thread =
		dump_word(py->dump, main_interpreter(py) + py->file.at.interpreter_threads);

	for (int left = THREADS_MAX; thread && left && loops->len < LOOPS_MAX; left--) {
		uint64_t loop = loop_of(state, thread);

		if (loop)
			vec_push(loops, loop);
		thread = dump_word(py->dump, thread + py->file.at.thread_next);
	}
}

static uint64_t find_weak_set(struct python *py)
{
	uint64_t modules =
		dump_word(py->dump, main_interpreter(py) + py->file.at.interpreter_modules);
	uint64_t module = python_dict_get(py, modules, "asyncio.tasks");
	uint64_t weak_set =
		python_dict_get(py, python_field(py, module, 0),
				py->file.version == 311 ? "_all_tasks" : "_scheduled_tasks");
	uint64_t set = python_first_attribute(py, weak_set);

	return python_type_of(py, set) == PY_SET ? set : 0;
}

static size_t list_weak_set(struct asyncio *state, object_list *tasks)
{
	struct python *py = &state->py;
	size_t count;

	if (!state->weak_set && now_ns() - state->searched_at > SEARCH_GAP_NS) {
		state->weak_set = find_weak_set(py);
		state->searched_at = now_ns();
	}
	if (!state->weak_set)
		return 0;
	count = python_set_items(py, state->weak_set, tasks, TASKS_MAX);
	vec_for_each(reference, tasks)
		*reference = python_field(py, *reference, 0);
	return tasks->len == TASKS_MAX ? count : tasks->len;
}

/* A list is circular. Returns false if it does not lead back to @head, as when it has changed. */
static bool add_list(struct python *py, uint64_t head, object_list *tasks)
{
	uint64_t node = dump_word(py->dump, head), previous = head;

	for (; node != head; previous = node, node = dump_word(py->dump, node)) {
		if (tasks->len == TASKS_MAX || dump_is_late(py->dump) ||
		    dump_word(py->dump, node + WORD_SIZE) != previous)
			return false;
		vec_push(tasks, node - py->file.list.in_task);
	}
	return true;
}

static bool add_lists(struct python *py, object_list *tasks)
{
	uint64_t interpreter = main_interpreter(py);
	uint64_t thread = dump_word(py->dump, interpreter + py->file.at.interpreter_threads);
	bool is_whole = add_list(py, interpreter + py->file.list.in_interpreter, tasks);

	for (int left = THREADS_MAX; thread && left; left--) {
		is_whole &= add_list(py, thread + py->file.list.in_thread, tasks);
		thread = dump_word(py->dump, thread + py->file.at.thread_next);
	}
	return is_whole;
}

size_t asyncio_list_tasks(struct asyncio *state, object_list *tasks)
{
	struct python *py = &state->py;

	if (py->file.version < 314)
		return list_weak_set(state, tasks);
	if (!py->file.list.in_task || add_lists(py, tasks))
		return tasks->len;
	remote_forget(&py->dump->remote);
	tasks->len = 0;
	if (!add_lists(py, tasks))
		fail(&py->dump->notes[TYPE_WALL],
		     "had too many tasks, or they changed too fast, so some of their time is missing");
	return tasks->len;
}
