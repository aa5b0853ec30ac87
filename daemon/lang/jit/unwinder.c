// SPDX-License-Identifier: Apache-2.0
#include "lang/jit/unwinder.h"

#include "base/backoff.h"
#include "lang/jit/pace.h"

#define CLIENTS_MAX 512
#define REQUESTS_MAX 256 /* of one walk */
#define KEEP_NS (60 * NS_PER_SEC)
#define DEFER_NS (250 * NS_PER_MS)
#define LONGEST_PAUSE_NS (5 * NS_PER_SEC)
#define ACTIVE_NS NS_PER_SEC
#define BUSY_REQUESTS 2 /* between two drains; for fewer, a snapshot saves nothing */
#define SNAPSHOTS_MAX 1024 /* pages, of all processes together */

/* The drain thread's side of a process. */
struct jit_client {
	uint64_t process;
	struct jit *jit; /* NULL once a read has hung; the worker's while @read is set */
	struct jit_read *read; /* or NULL */
	bool warned;
	size_t size; /* of the caches, after the last read */
	unwind_requests requests; /* yet to be sent */
	struct space *space; /* held, so that a change of mappings changes the pointer */
	uint64_t loads;
	struct code_map code_map; /* if it has a runtime, it replaces @jit's at the next read */
	uint64_t used_at, pause, paused_until, deferred_until;
	uint64_t active_at; /* when a read last ended with names, or a sample waited for a file */
	struct jit_pace pace;
	size_t recent_requests; /* since the last refresh */
	uint32_t task; /* the last that was sampled */
};

void jit_unwinder_init(struct jit_unwinder *unwinder, struct functions *functions,
		       struct workers *workers)
{
	*unwinder =
		(struct jit_unwinder){ .functions = functions,
				       .queue = { .type = &jit_read_work, .workers = workers } };
}

static struct jit_client *client_of(struct jit_unwinder *unwinder,
				    const struct request_owner *owner)
{
	struct jit_client *client =
		table_get(&unwinder->by_process, &owner->process, sizeof(owner->process));

	if (client || unwinder->clients.len == CLIENTS_MAX)
		return client;
	client = xzalloc(sizeof(*client));
	client->process = owner->process;
	client->jit = xzalloc(sizeof(*client->jit));
	client->jit->pid = owner->pid;
	table_put(&unwinder->by_process, &client->process, sizeof(client->process), client);
	vec_push(&unwinder->clients, client);
	return client;
}

/* Returns a file to wait for, or NULL. */
static struct binary *update_code_map(struct jit_client *client, const struct walk *walk)
{
	uint64_t loads = walk->space->mappings.at[0].binary->registry->loads;
	struct binary *awaited;

	if (client->space == walk->space && client->loads == loads)
		return NULL;
	awaited = code_map_awaited(walk->space, walk->task);
	if (awaited)
		return awaited;
	code_map_free(&client->code_map);
	client->code_map = code_map_of(walk->space);
	space_release(client->space);
	client->space = space_hold(walk->space);
	client->loads = loads;
	return NULL;
}

/* Gives the client's new code map, if it has one, to its jit, which must not be the worker's. */
static void apply_code_map(struct jit_client *client)
{
	struct jit *jit = client->jit;

	if (!client->code_map.runtime)
		return;
	if (client->code_map.runtime != jit->code_map.runtime ||
	    client->code_map.base != jit->code_map.base ||
	    client->code_map.offsets.len != jit->code_map.offsets.len)
		jit_forget(jit);
	code_map_free(&jit->code_map);
	jit->code_map = client->code_map;
	client->code_map = (struct code_map){ 0 };
}

static struct unwind_request *unwind_request_new(const struct walk *walk, uint64_t time)
{
	struct unwind_request *request =
		xreallocarray(NULL, 1, sizeof(*request) + walk_size(&walk->rest));
	uint8_t *stack;

	*request = (struct unwind_request){
		.time = time,
		.sample = walk->rest,
		.exact = !walk->resumed_at_return,
		.allocated_class = walk->allocated_class,
		.end = END_JIT,
		.holders = 2,
	};
	request->sample.stack = stack = sample_copy_arrays(&request->sample, request + 1);
	if (walk->rest.stack_size)
		memcpy(stack, walk->rest.stack, walk->rest.stack_size);
	return request;
}

static struct frame named_frame(struct jit_unwinder *unwinder, const struct jit *jit,
				const struct jit_frame *frame)
{
	struct recent_name *name = &unwinder->names[(uintptr_t)frame->method /
						    sizeof(struct method) % JIT_RECENT_NAMES];

	if (name->method != frame->method || name->snapshot != jit->now)
		*name = (struct recent_name){
			frame->method, jit->now,
			functions_jit_frame(unwinder->functions, frame->method, 0).version
		};
	return (struct frame){ name->version, frame->at };
}

/* Stores the names of a request's frames, since its jit's caches may be dropped at any time. */
static void complete_request(struct jit_unwinder *unwinder, struct jit_client *client,
			     struct unwind_request *request)
{
	bool is_named = request->end != END_RUNTIME;

	request->frames.len = 0;
	vec_for_each(frame, &request->jit_frames) {
		if (frame->method)
			vec_push(&request->frames, named_frame(unwinder, client->jit, frame));
		else if (frame->at)
			vec_push(&request->frames, { NULL, frame->at });
		else
			vec_push(&request->frames,
				 functions_unknown(unwinder->functions,
						   client->jit->code_map.runtime));
		is_named &= frame->method || frame->at;
	}
	jit_pace_count(&client->pace, is_named);
	request->done = true;
	unwind_request_release(request);
}

/* Returns a complete request that borrows the walk's stack, or NULL if the worker is needed. */
static struct unwind_request *serve_here(struct jit_unwinder *unwinder, struct jit_client *client,
					 const struct walk *walk, uint64_t time)
{
	struct unwind_request *request = &unwinder->scratch;

	if (client->read)
		return NULL;
	apply_code_map(client);
	request->time = time;
	request->sample = walk->rest;
	request->exact = !walk->resumed_at_return;
	request->allocated_class = walk->allocated_class;
	if (!jit_unwind_from_snapshot(client->jit, request))
		return NULL;
	request->holders = 3; /* the unwinder's own hold is never released */
	complete_request(unwinder, client, request);
	return request;
}

/* Sets the walk's request or the file that it awaits. Returns false if it must do without. */
static bool submit(struct jit_unwinder *unwinder, struct walk *walk,
		   const struct request_owner *owner)
{
	struct jit_client *client = client_of(unwinder, owner);

	if (client)
		client->used_at = MAX(client->used_at, owner->time);
	if (!client || !client->jit)
		return false;
	walk->awaited = update_code_map(client, walk);
	if (walk->awaited) {
		client->active_at = now_ns();
		return true;
	}
	if (owner->time < client->paused_until || walk->request_count++ == REQUESTS_MAX)
		return false;
	client->task = walk->task;
	client->recent_requests++;
	walk->request = serve_here(unwinder, client, walk, owner->time);
	if (walk->request)
		return true;
	walk->request = unwind_request_new(walk, owner->time);
	vec_push(&client->requests, walk->request);
	return true;
}

/* The class takes the place of the runtime's own frames at the leaf. */
static void put_class_at_leaf(struct walk *walk, struct frame class)
{
	size_t leaf = walk->sample->kernel_depth;
	const struct file_version *runtime =
		leaf < walk->frames->len ? walk->frames->at[leaf].version : NULL;

	while (leaf < walk->frames->len && walk->frames->at[leaf].version == runtime)
		vec_remove(walk->frames, leaf);
	vec_insert(walk->frames, leaf, class);
}

static enum walk_end take_frames(struct walk *walk, const struct unwind_request *request)
{
	bool has_class =
		walk->allocated_class && request->frames.len && request->frames.at->version;

	walk->allocated_class = 0;
	if (has_class)
		put_class_at_leaf(walk, *request->frames.at);
	for (size_t i = has_class; i < request->frames.len; i++) {
		const struct frame *frame = &request->frames.at[i];
		const struct mapping *mapping =
			frame->version ? NULL : space_find(walk->space, frame->offset);

		if (walk->frames->len - walk->sample->kernel_depth >= MAX_USER_FRAMES)
			return END_DEPTH;
		if (frame->version)
			vec_push(walk->frames, *frame);
		else if (mapping)
			vec_push(walk->frames, frame_at(mapping, frame->offset));
	}
	vec_for_each(frame, &request->jit_frames)
		walk->unnamed |= !frame->method && !frame->at;
	if (request->end == END_ONWARD)
		unwind_from(walk, &request->caller);
	return request->end;
}

static enum walk_end take_request(struct walk *walk)
{
	struct unwind_request *request = walk->request;
	enum walk_end end = END_ONWARD;

	walk->unnamed |= !request->done || request->lost;
	if (!request->done || request->lost || request->end == END_JIT)
		walk->skips_jit = true;
	else
		end = take_frames(walk, request);
	walk->request = NULL;
	unwind_request_release(request);
	return end;
}

/* Unwinds up to the next run of JIT frames. Returns END_ONWARD if its request is complete. */
static enum walk_end unwind_to_jit(struct jit_unwinder *unwinder, struct walk *walk,
				   const struct request_owner *owner)
{
	size_t depth = walk->frames->len;
	struct walk before;
	enum walk_end end;

	walk->skips_jit |= unwinder->off || !walk->may_wait || walk->sample->is_32bit;
	before = *walk;
	end = unwind(walk);
	for (size_t i = depth; !unwinder->off && !walk->may_wait && i < walk->frames->len; i++)
		walk->unnamed |= file_version_is_jit(walk->frames->at[i].version);
	if (end != END_JIT)
		return end;
	if (!submit(unwinder, walk, owner)) {
		*walk = before;
		walk->frames->len = depth;
		walk->skips_jit = true;
		return unwind(walk);
	}
	if (!walk->request || !walk->request->done)
		return END_WAITING;
	walk->sample = &walk->rest;
	return END_ONWARD;
}

enum walk_end jit_unwind(struct jit_unwinder *unwinder, struct walk *walk,
			 const struct request_owner *owner)
{
	enum walk_end end = END_ONWARD;

	do {
		if (walk->request)
			end = take_request(walk);
		if (end == END_ONWARD)
			end = unwind_to_jit(unwinder, walk, owner);
	} while (end == END_ONWARD && walk->request);
	return end;
}

/* Requests that came during a read may be for samples that its snapshot covers. */
static void serve_waiting(struct jit_unwinder *unwinder, struct jit_client *client)
{
	size_t kept = 0;

	apply_code_map(client);
	vec_for_each(request, &client->requests) {
		if (jit_unwind_from_snapshot(client->jit, *request))
			complete_request(unwinder, client, *request);
		else
			client->requests.at[kept++] = *request;
	}
	client->requests.len = kept;
}

static void take_results(struct jit_unwinder *unwinder, struct jit_client *client)
{
	/* A process that gives no names is left alone for a while. */
	static const struct backoff backoff = { 50 * NS_PER_MS, LONGEST_PAUSE_NS };
	struct jit *jit = client->jit;
	bool has_names = jit->is_deferred || (jit->state && !jit->was_over_budget);

	if (jit->is_deferred) {
		vec_append(&client->requests, jit->requests.at, jit->requests.len);
		client->deferred_until = now_ns() + DEFER_NS;
	}
	for (size_t i = 0; !jit->is_deferred && i < jit->requests.len; i++)
		complete_request(unwinder, client, jit->requests.at[i]);
	jit->requests.len = 0;
	client->size = jit->size;
	client->pause = has_names ? 0 : backoff_next(backoff, client->pause);
	client->paused_until = has_names ? 0 : now_ns() + client->pause;
	if (jit->state)
		client->active_at = now_ns();
	jit_pace_update(&client->pace, now_ns(), jit->stable_since);
	if (jit->problem.text[0] && !client->warned)
		log_warning("process %u: %s", jit->pid, jit->problem.text);
	client->warned |= jit->problem.text[0];
	serve_waiting(unwinder, client);
}

static void lose(struct unwind_request *request)
{
	request->done = request->lost = true;
}

static void drop_requests(unwind_requests *requests)
{
	vec_for_each(request, requests) {
		lose(*request);
		unwind_request_release(*request);
	}
	requests->len = 0;
}

static void finish_read(struct jit_unwinder *unwinder, struct jit_client *client,
			enum task_state state)
{
	if (state == TASK_HUNG) {
		vec_for_each(request, &client->jit->requests)
			lose(*request);
		client->jit = NULL;
	} else {
		client->read->jit = NULL;
		if (state == TASK_DONE)
			take_results(unwinder, client);
		else
			drop_requests(&client->jit->requests);
	}
	task_release(&client->read->task);
	client->read = NULL;
	unwinder->reads--;
}

/* Drops the largest idle process's caches. They fill again with what is still in use. */
static void trim(struct jit_unwinder *unwinder)
{
	struct jit_client *largest = NULL;
	size_t size = 0, pages = 0;

	vec_for_each(at, &unwinder->clients) {
		struct jit *idle = (*at)->read ? NULL : (*at)->jit;

		if (idle && pages + idle->remote.pages.count > SNAPSHOTS_MAX)
			remote_forget(&idle->remote);
		pages += idle ? idle->remote.pages.count : 0;
		size += (*at)->size;
		if (idle && (!largest || (*at)->size > largest->size))
			largest = *at;
	}
	if (size > JIT_CACHES_MAX && largest && largest->size * unwinder->clients.len >= size) {
		jit_forget(largest->jit);
		largest->size = 0;
	}
}

static void dispatch(struct jit_unwinder *unwinder, struct jit_client *client)
{
	struct jit *jit = client->jit;

	apply_code_map(client);
	jit->task = client->task;
	jit->lag = jit_pace_tick_ns(&client->pace);
	if (jit->lag > JIT_PROMPT_NS)
		jit->lagged_until = now_ns();
	vec_append(&jit->requests, client->requests.at, client->requests.len);
	client->requests.len = 0;
	client->read = jit_read_new(jit, client->process);
	if (!unwinder->reads++)
		work_queue_poll(&unwinder->queue); /* lets go of the finished tasks */
	work_queue_submit(&unwinder->queue, &client->read->task);
	if (task_state(&client->read->task) == TASK_SKIPPED)
		finish_read(unwinder, client, TASK_SKIPPED);
}

static void finish_reads(struct jit_unwinder *unwinder)
{
	vec_for_each(client, &unwinder->clients) {
		enum task_state state =
			(*client)->read ? task_state(&(*client)->read->task) : TASK_PENDING;

		if (state != TASK_PENDING)
			finish_read(unwinder, *client, state);
	}
}

void jit_unwinder_receive(struct jit_unwinder *unwinder)
{
	if (!unwinder->reads)
		return;
	/* The worker may still hold the queue's lock as it wakes us, so look at the tasks first. */
	finish_reads(unwinder);
	if (unwinder->reads) {
		work_queue_poll(&unwinder->queue);
		finish_reads(unwinder);
	}
	trim(unwinder);
}

void jit_unwinder_send(struct jit_unwinder *unwinder)
{
	vec_for_each(at, &unwinder->clients) {
		struct jit_client *client = *at;

		if (!client->jit)
			drop_requests(&client->requests);
		else if (client->requests.len && !client->read && client->deferred_until < now_ns())
			dispatch(unwinder, client);
	}
}

bool jit_unwinder_refresh(struct jit_unwinder *unwinder)
{
	/* The snapshots would queue behind a read that may be slow. */
	if (unwinder->reads)
		return false;
	vec_for_each(at, &unwinder->clients) {
		struct jit_client *client = *at;

		if (client->recent_requests >= BUSY_REQUESTS && client->jit &&
		    client->jit->covers_until && !client->pause && !client->requests.len)
			dispatch(unwinder, client);
		client->recent_requests = 0;
	}
	return unwinder->reads;
}

uint64_t jit_unwinder_tick_ns(const struct jit_unwinder *unwinder)
{
	uint64_t tick = UINT64_MAX, now = now_ns();

	vec_for_each(client, &unwinder->clients) {
		if (now - (*client)->active_at < ACTIVE_NS)
			tick = MIN(tick, jit_pace_tick_ns(&(*client)->pace));
	}
	return tick;
}

static void client_free(struct jit_unwinder *unwinder, struct jit_client *client)
{
	table_remove(&unwinder->by_process, &client->process, sizeof(client->process));
	if (client->read)
		task_release(&client->read->task);
	else
		jit_free(client->jit);
	drop_requests(&client->requests);
	vec_free(&client->requests);
	code_map_free(&client->code_map);
	space_release(client->space);
	free(client);
}

void jit_unwinder_sweep(struct jit_unwinder *unwinder, uint64_t now)
{
	for (size_t i = unwinder->clients.len; i--;) {
		struct jit_client *client = unwinder->clients.at[i];
		uint64_t keep = client->size ? KEEP_NS : LONGEST_PAUSE_NS;

		if (client->jit && !client->read && client->used_at + ACTIVE_NS < now) {
			remote_forget(&client->jit->remote);
			remote_forget(&client->jit->epoch_pages);
		}
		if (client->read || client->requests.len || client->used_at + keep > now)
			continue;
		client_free(unwinder, client);
		vec_remove(&unwinder->clients, i);
	}
}

void jit_unwinder_free(struct jit_unwinder *unwinder)
{
	vec_for_each(client, &unwinder->clients)
		client_free(unwinder, *client);
	work_queue_close(&unwinder->queue);
	vec_free(&unwinder->scratch.jit_frames);
	vec_free(&unwinder->scratch.frames);
	vec_free(&unwinder->clients);
	table_free(&unwinder->by_process);
}
