// SPDX-License-Identifier: Apache-2.0
/*
 * Gives each suspended asyncio task its chain of awaits, under the tasks that await it. A task that
 * awaits others has no time of its own, and that of a running one is in its thread's samples.
 *
 * Before 3.14 no task knows who awaits it. But every way to await one adds a callback to it, which
 * refers to the future that the other task waits for, or to its TaskGroup.
 */
#include "lang/python/asyncio.h"

#include <fnmatch.h>

#define CHAIN_MAX 256
#define TASK_FIELDS_MAX 32
#define REFERENTS_MAX 8 /* that are looked at, of a closure, a partial or a list of callbacks */
#define FUTURES_MAX 16 /* between a task and the one that awaits it */
#define CACHE_AGE_NS (NS_PER_MS / 2) /* the older a cached page, the likelier a torn task */
#define LINKING_NS (400 * NS_PER_MS) /* of a read's time, is kept for finding parents */
#define NO_TASK UINT32_MAX

/* Indexes for python_field(). */
#define FUTURE_CALLBACKS 3
#define LIST_ITEMS 1
#define METHOD_SELF 1
#define PARTIAL_ARGUMENTS 1

struct task_stack {
	uint64_t address;
	uint32_t first, depth; /* among the frames, the outermost first */
	uint32_t parent;
	bool has_child, is_running, is_ready, is_torn;
};

struct task_graph {
	struct asyncio *state;
	struct python *py;
	VEC(struct task_stack) tasks;
	VEC(struct dump_frame) frames;
	struct interner awaited; /* futures and TaskGroups */
	VEC(uint32_t) waiters; /* the task that waits for each of those */
	object_list loops, scratch;
};

/* What a task waits for, by the file and the name of its innermost function. */
static const struct {
	const char *file, *name;
	uint8_t hint;
} causes[] = {
	{ "*/asyncio/tasks.py", "sleep", HINT_SLEEP },
	{ "*/asyncio/locks.py", "@(Lock|Semaphore).acquire", HINT_FUTEX_LOCK },
	{ "*/@(asyncio|aiohttp)/@(streams|selector_events|base_protocol).py", "*", HINT_NETWORK },
};

static bool is_function(const struct method *method, const char *file, const char *name)
{
	return method && !fnmatch(name, method->text, FNM_EXTMATCH) &&
	       !fnmatch(file, method->text + strlen(method->text) + 1, FNM_EXTMATCH);
}

/* A task's struct is private. It ends with its future, its coroutine, its name and its context. */
static int find_coroutine_field(struct python *py, uint64_t task)
{
	for (int i = 1; i < TASK_FIELDS_MAX; i++) {
		if (python_type_of(py, python_field(py, task, i)) == PY_COROUTINE &&
		    python_type_of(py, python_field(py, task, i + 2)) == PY_CONTEXT)
			return i;
	}
	return 0;
}

/* Returns the coroutine or generator that @object is or wraps, or 0. */
static uint64_t as_coroutine(struct python *py, uint64_t object)
{
	enum python_type type;

	if (python_type_of(py, object) == PY_AWAITABLE_WRAPPER)
		object = python_field(py, object, 0);
	type = python_type_of(py, object);
	return type >= PY_COROUTINE && type <= PY_ASYNC_GENERATOR ? object : 0;
}

/* How far a coroutine is past its creation. Its states count up from there. */
static uint8_t progress_of(struct python *py, uint64_t coroutine)
{
	return remote_uint(&py->dump->remote, coroutine + py->file.at.coroutine_state, 1) -
	       py->file.at.created_state;
}

/* What a suspended frame awaits is on top of its stack of values; from 3.15, under a null. */
static uint64_t awaited_by(struct python *py, uint64_t frame)
{
	const struct python_offsets *at = &py->file.at;
	uint64_t top =
		py->file.version >= 314
			? dump_word(py->dump, frame + at->frame_top)
			: frame + at->frame_locals +
				  WORD_SIZE * remote_uint(&py->dump->remote, frame + at->frame_top,
							  sizeof(int32_t));

	top -= py->file.version >= 315 ? WORD_SIZE : 0;
	return dump_word(py->dump, top - WORD_SIZE) & ~(uint64_t)REFERENCE_TAGS;
}

static void note_wait(struct task_graph *graph, uint64_t object)
{
	if (object && intern_fixed(&graph->awaited, &object, sizeof(object)) == graph->waiters.len)
		vec_push(&graph->waiters, graph->tasks.len);
}

/* Whether the word at @address still has the value that the dump's cache has. */
static bool is_unchanged(struct dump *dump, uint64_t address)
{
	uint64_t cached = dump_word(dump, address), now;

	return dump_read_fresh(dump, &now, address, sizeof(now)) && now == cached;
}

/* Appends the frames of a suspended coroutine and of those that it awaits. Returns the last. */
static uint64_t read_chain(struct task_graph *graph, struct task_stack *task, uint64_t coroutine)
{
	struct python *py = graph->py;
	uint64_t frame = 0;

	for (; coroutine && task->depth < CHAIN_MAX; task->depth++) {
		frame = coroutine + py->file.at.coroutine_frame;
		vec_push(&graph->frames, python_frame(py, frame));
		task->is_torn |= !graph->frames.at[graph->frames.len - 1].method;
		coroutine =
			progress_of(py, coroutine) ? as_coroutine(py, awaited_by(py, frame)) : 0;
	}
	task->is_torn |= coroutine != 0;
	return frame;
}

static void read_task(struct task_graph *graph, uint64_t address)
{
	struct python *py = graph->py;
	const struct python_offsets *at = &py->file.at;
	int field = graph->state->coroutine_field;
	uint64_t coroutine = as_coroutine(py, python_field(py, address, field)), leaf;
	uint64_t future_at = address + at->object_size + (field - 1) * (uint64_t)WORD_SIZE;
	uint8_t progress = progress_of(py, coroutine),
		executing = at->executing_state - at->created_state;
	struct task_stack task = { address, graph->frames.len, .parent = NO_TASK,
				   .is_running = progress == executing };

	if (!coroutine || progress > executing)
		return;
	if (!task.is_running) {
		leaf = read_chain(graph, &task, coroutine);
		task.is_ready = !dump_word(py->dump, future_at);
		task.is_torn |= !is_unchanged(py->dump, future_at) ||
				!is_unchanged(py->dump, leaf + at->frame_instr);
		note_wait(graph, dump_word(py->dump, future_at));
		if (is_function(graph->frames.at[graph->frames.len - 1].method,
				"*/asyncio/taskgroups.py", "TaskGroup.*aexit*"))
			note_wait(graph, dump_word(py->dump, leaf + at->frame_locals) &
						 ~(uint64_t)REFERENCE_TAGS);
	}
	vec_push(&graph->tasks, task);
}

static void add_referents(struct python *py, uint64_t callback, object_list *objects)
{
	enum python_type type = python_type_of(py, callback);
	size_t first = objects->len;

	if (type == PY_METHOD)
		vec_push(objects, python_field(py, callback, METHOD_SELF));
	else if (type == PY_PARTIAL)
		python_tuple_items(py, python_field(py, callback, PARTIAL_ARGUMENTS), objects,
				   REFERENTS_MAX);
	else if (type == PY_FUNCTION)
		python_tuple_items(py, dump_word(py->dump, callback + py->file.at.function_closure),
				   objects, REFERENTS_MAX);
	for (size_t i = first; type == PY_FUNCTION && i < objects->len; i++)
		objects->at[i] = python_field(py, objects->at[i], 0);
}

/* A future's first callback has a field of its own. The others are in a list, with contexts. */
static void add_callbacks(struct python *py, uint64_t future, object_list *objects)
{
	uint64_t list = python_field(py, future, FUTURE_CALLBACKS),
		 items = python_field(py, list, LIST_ITEMS);

	add_referents(py, python_field(py, future, FUTURE_CALLBACK), objects);
	for (size_t i = 0, count = list ? MIN(python_field(py, list, 0), REFERENTS_MAX) : 0;
	     i < count; i++)
		add_referents(py,
			      dump_word(py->dump, dump_word(py->dump, items + i * WORD_SIZE) +
							  py->file.at.tuple_items),
			      objects);
}

/* A future has the same event loop as the task, in its first field. One gather() may be in another.
 */
static uint32_t find_parent(struct task_graph *graph, uint32_t child)
{
	uint64_t address = graph->tasks.at[child].address,
		 loop = python_field(graph->py, address, 0);
	object_list *objects = &graph->scratch;

	objects->len = 0;
	vec_push(objects, address);
	for (size_t i = 0, futures = 0; i < objects->len; i++) {
		uint64_t object = objects->at[i];
		uint32_t index = interner_find_fixed(&graph->awaited, &object, sizeof(object));

		if (index != INTERNER_NONE && graph->waiters.at[index] != child)
			return graph->waiters.at[index];
		if (object && python_field(graph->py, object, 0) == loop && futures++ < FUTURES_MAX)
			add_callbacks(graph->py, object, objects);
	}
	return NO_TASK;
}

static uint8_t hints_of(const struct task_stack *task, const struct method *leaf)
{
	for (size_t i = 0; !task->is_ready && i < ARRAY_SIZE(causes); i++) {
		if (is_function(leaf, causes[i].file, causes[i].name))
			return causes[i].hint;
	}
	return task->is_ready ? HINT_RUNNABLE : 0;
}

static void add_task(struct task_graph *graph, const struct task_stack *task)
{
	struct dump_stack header = { .type = TYPE_WALL, .is_torn = task->is_torn };
	struct dump *dump = graph->py->dump;

	dump->frames.len = 0;
	header.is_torn |= now_ns() > dump->deadline + LINKING_NS;
	header.is_cut = header.is_torn;
	for (const struct task_stack *at = task; at && !header.is_cut;
	     at = at->parent == NO_TASK ? NULL : &graph->tasks.at[at->parent]) {
		header.is_cut = at->is_torn || dump->frames.len > DUMP_DEPTH_MAX;
		for (size_t i = at->depth; !header.is_cut && i--;)
			vec_push(&dump->frames, graph->frames.at[at->first + i]);
	}
	header.hints = HINT_TASK | (header.is_torn ? 0 : hints_of(task, dump->frames.at->method));
	dump_add(dump, &header, (struct dump_value){ 1, 1 });
}

static bool is_in_running_loop(const struct task_graph *graph, uint64_t task)
{
	uint64_t own = python_field(graph->py, task, 0);

	vec_for_each(loop, &graph->loops) {
		if (*loop == own)
			return true;
	}
	return false;
}

/* Returns how many of @listed there was time for. */
static size_t read_graph(struct task_graph *graph, const object_list *listed)
{
	struct asyncio *state = graph->state;
	struct dump *dump = graph->py->dump;
	uint64_t cached_at = 0;
	size_t count = 0;

	for (; count < listed->len && graph->frames.len < TASKS_MAX * (size_t)16 &&
	       now_ns() + LINKING_NS < dump->deadline;
	     count++) {
		if (now_ns() - cached_at > CACHE_AGE_NS) {
			remote_forget(&dump->remote);
			cached_at = now_ns();
		}
		state->coroutine_field =
			state->coroutine_field
				?: find_coroutine_field(graph->py, listed->at[count]);
		if (state->coroutine_field && is_in_running_loop(graph, listed->at[count]))
			read_task(graph, listed->at[count]);
	}
	vec_for_each(task, &graph->tasks) {
		task->is_torn |= dump_is_late(dump);
		task->parent =
			dump_is_late(dump) ? NO_TASK : find_parent(graph, task - graph->tasks.at);
		if (task->parent != NO_TASK)
			graph->tasks.at[task->parent].has_child = true;
	}
	vec_for_each(task, &graph->tasks) {
		if (!task->has_child && !task->is_running)
			add_task(graph, task);
	}
	return count;
}

static struct asyncio *state_new(struct dump *dump)
{
	struct asyncio *state = xzalloc(sizeof(*state));
	struct python_file *merged = &state->py.file;

	state->py.dump = dump;
	for (const struct dump_file *at = dump->files; at < dump->files + dump->file_count; at++) {
		struct python_file file = { 0 };

		memcpy(&file, at->tables->dump.at, MIN(at->tables->dump.left, sizeof(file)));
		if (!file.list.in_task)
			file.list = merged->list;
		if (file.interpreters) {
			*merged = file;
			merged->interpreters += at->base;
		}
		merged->list = file.list;
	}
	return state;
}

void asyncio_read(struct dump *dump)
{
	struct asyncio *state = dump->state = dump->state ?: state_new(dump);
	struct task_graph graph = { state, .py = &state->py };
	object_list listed = { 0 };
	size_t all, read;

	python_forget(&state->py);
	if (state->py.file.interpreters)
		asyncio_list_loops(state, &graph.loops);
	all = graph.loops.len ? asyncio_list_tasks(state, &listed) : 0;
	read = read_graph(&graph, &listed);
	if (read)
		dump_scale(dump, TYPE_WALL, (double)MAX(all, read) / (double)read);
	if (read < all)
		fail(&dump->notes[TYPE_WALL],
		     "has so many tasks that only some are read, and those may lack the tasks that await them");
	dump->found = all ? TYPE_BIT(TYPE_WALL) : 0;
	vec_free(&listed);
	vec_free(&graph.tasks);
	vec_free(&graph.frames);
	interner_free(&graph.awaited);
	vec_free(&graph.waiters);
	vec_free(&graph.loops);
	vec_free(&graph.scratch);
}

void asyncio_free(void *state)
{
	python_forget(&((struct asyncio *)state)->py);
	free(state);
}
