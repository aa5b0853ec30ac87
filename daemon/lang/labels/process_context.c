// SPDX-License-Identifier: Apache-2.0
#include "lang/labels/process_context.h"

#include <stdio.h>
#include <unistd.h>

#include "base/backoff.h"
#include "base/procfs.h"
#include "lang/labels/process_context.pb-c.h"
#include "process/memory.h"

#define VERSION 2
#define PAYLOAD_MAX (64 * KIB)
#define ATTEMPTS 3

#define SHORT_LIFE_NS (250 * NS_PER_MS) /* most processes exit sooner, and are never read */
#define FIRST_PAUSE_NS NS_PER_SEC
#define LONGEST_PAUSE_NS (600 * NS_PER_SEC)
#define KEEP_NS (120 * NS_PER_SEC)
#define QUEUED UINT64_MAX /* as due_at: a read is queued, or hangs */

struct context_header {
	char signature[8];
	uint32_t version, size;
	uint64_t published_at; /* 0 while it is being written */
	uint64_t payload;
};

struct context_read {
	struct task task;
	uint64_t header;
	Otel__ProcessContext *message;
};

/* The target's own service_name takes priority, so the resource's gets another label. */
static const struct pair label_names[] = {
	{ "service.name", "otel_service_name" },
	{ "service.namespace", "service_namespace" },
	{ "service.version", "service_version" },
	{ "deployment.environment.name", "deployment_environment_name" },
};

static void notice_mapping(void *context, const struct map_entry *mapped, bool executable)
{
	(void)executable;
	if (starts_with(mapped->path, "/memfd:OTEL_CTX") ||
	    starts_with(mapped->path, "[anon_shmem:OTEL_CTX]") ||
	    starts_with(mapped->path, "[anon:OTEL_CTX]"))
		((struct context_read *)context)->header = mapped->start;
}

static bool read_exactly(const struct process_memory *memory, void *to, size_t size,
			 uint64_t address)
{
	return process_memory_read(memory, to, address, size, NULL) == size;
}

static Otel__ProcessContext *read_once(const struct process_memory *memory, uint64_t address)
{
	Otel__ProcessContext *message = NULL;
	struct context_header header, again;
	uint8_t *payload;

	if (!read_exactly(memory, &header, sizeof(header), address) ||
	    memcmp(header.signature, "OTEL_CTX", sizeof(header.signature)) != 0 ||
	    header.version != VERSION || !header.published_at || header.size > PAYLOAD_MAX)
		return NULL;
	payload = xzalloc(header.size + 1);
	if (read_exactly(memory, payload, header.size, header.payload) &&
	    read_exactly(memory, &again, sizeof(again), address) &&
	    again.published_at == header.published_at)
		message = otel__process_context__unpack(NULL, header.size, payload);
	free(payload);
	return message;
}

static void read_context(struct task *task, void **scratch)
{
	struct context_read *read = (struct context_read *)task;
	struct process_memory memory = { 0 };

	(void)scratch;
	procfs_maps((pid_t)read->task.pid, notice_mapping, read);
	if (read->header)
		process_memory_open(&memory, read->task.pid, read->task.pid);
	for (int i = 0; memory.is_open && !read->message && i < ATTEMPTS; i++)
		read->message = read_once(&memory, read->header);
	process_memory_close(&memory);
}

static void read_free(struct task *task)
{
	struct context_read *read = (struct context_read *)task;

	if (read->message)
		otel__process_context__free_unpacked(read->message, NULL);
	free(read);
}

static const Otel__Value *value_of(Otel__Attribute *const *attributes, size_t count,
				   const char *key)
{
	static const Otel__Value none = OTEL__VALUE__INIT;

	while (count--) {
		if (!strcmp(attributes[count]->key ?: "", key))
			return attributes[count]->value ?: &none;
	}
	return &none;
}

static void adopt(struct context *context, const Otel__ProcessContext *message)
{
	const char *schema =
		value_of(message->attributes, message->n_attributes, "threadlocal.schema_version")
				->text
			?: "";
	const Otel__Resource *resource = message->resource;
	const Otel__Array *names = value_of(message->attributes, message->n_attributes,
					    "threadlocal.attribute_key_map")
					   ->array;
	bool is_known = !strcmp(schema, "tlsdesc_v1_dev") || !strcmp(schema, "tls_v1");

	context->names.len = context->labels.len = 0;
	for (size_t i = 0; is_known && names && i < MIN(names->n_values, UINT8_MAX + 1); i++) {
		const char *name = names->values[i]->text ?: "";

		vec_reserve(&context->names, 1);
		snprintf(context->names.at[context->names.len++], sizeof(*context->names.at), "%s",
			 strlen(name) > REQUEST_NAME_MAX ? "" : name);
	}
	for (size_t i = 0; resource && i < ARRAY_SIZE(label_names); i++)
		packed_add(
			&context->labels, label_names[i].value,
			value_of(resource->attributes, resource->n_attributes, label_names[i].name)
				->text);
}

void contexts_init(struct contexts *contexts, struct workers *workers)
{
	static const struct work_type type = {
		.thread_name = "pyroprof-otel",
		.loss = "some processes lack their OpenTelemetry labels",
		.deadline_ns = 10 * NS_PER_SEC,
		.max_hung = 4,
		.idle_ns = NS_PER_SEC,
	};

	*contexts = (struct contexts){ .queue = { .type = &type, .workers = workers } };
}

struct context *contexts_get(struct contexts *contexts, uint64_t process, uint32_t pid,
			     uint64_t time)
{
	struct context *context = table_get(&contexts->by_process, &process, sizeof(process));

	if (!context) {
		context = xzalloc(sizeof(*context));
		*context = (struct context){ .process = process,
					     .pid = pid,
					     .due_at = time + SHORT_LIFE_NS,
					     .pause = FIRST_PAUSE_NS };
		table_put(&contexts->by_process, &context->process, sizeof(process), context);
	}
	context->used_at = MAX(context->used_at, time);
	if (context->due_at <= time) {
		struct context_read *read = xzalloc(sizeof(*read));

		context->due_at = QUEUED;
		read->task = (struct task){ read_context, read_free, process, .pid = context->pid };
		vec_push(&contexts->reads, read);
		work_queue_submit(&contexts->queue, &read->task);
	}
	return context;
}

const char *context_name(struct context *context, uint8_t number)
{
	if (number < context->names.len)
		return context->names.at[number];
	/* Read again at once the first time, and afterwards a second after the last read. */
	if (context->due_at != QUEUED) {
		context->due_at -= MIN(context->pause, context->due_at);
		context->due_at += context->pause > FIRST_PAUSE_NS ? FIRST_PAUSE_NS : 0;
		context->pause = 0;
	}
	return NULL;
}

static void finish_read(struct contexts *contexts, struct context_read *read)
{
	static const struct backoff backoff = { 4 * FIRST_PAUSE_NS, LONGEST_PAUSE_NS };
	struct context *context =
		table_get(&contexts->by_process, &read->task.serial, sizeof(read->task.serial));

	if (!context)
		return;
	/* The pause grows fourfold. */
	context->pause = backoff_next(backoff, 2 * context->pause);
	context->due_at = now_ns() + context->pause;
	if (read->message)
		adopt(context, read->message);
}

void contexts_run(struct contexts *contexts)
{
	size_t kept = 0;

	work_queue_poll(&contexts->queue);
	vec_for_each(read, &contexts->reads) {
		enum task_state state = task_state(&(*read)->task);

		if (state == TASK_PENDING || state == TASK_HUNG) {
			contexts->reads.at[kept++] = *read;
		} else {
			finish_read(contexts, *read);
			task_release(&(*read)->task);
		}
	}
	contexts->reads.len = kept;
}

void contexts_sweep(struct contexts *contexts, uint64_t now)
{
	struct context *context;

	table_for_each(context, &contexts->by_process) {
		if (context->used_at + KEEP_NS > now)
			continue;
		vec_free(&context->names);
		vec_free(&context->labels);
		free(table_remove(&contexts->by_process, &context->process, sizeof(uint64_t)));
	}
}

void contexts_free(struct contexts *contexts)
{
	contexts_sweep(contexts, UINT64_MAX);
	table_free(&contexts->by_process);
	work_queue_close(&contexts->queue);
	vec_for_each(read, &contexts->reads)
		task_release(&(*read)->task);
	vec_free(&contexts->reads);
}
