// SPDX-License-Identifier: Apache-2.0
#include "lang/labels/request_labels.h"

#include <stdio.h>

#include "lang/runtime.h"
#include "model/labels.h"

#define LABELS_MAX 10
#define WITH_BASE_MAX 23 /* Pyroscope takes 30, and a wait over OTLP gains seven */
#define TRACE_ID_SIZE 16
#define SPAN_ID_SIZE 8
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

/* A program may not set these labels, which a later stage or the server adds. */
static const char *const reserved[] = { PROFILE_LABEL_PROCESS, PROFILE_LABEL_THREAD,
					PROFILE_LABEL_PID, PROFILE_LABEL_CAUSE };

void request_begin(struct request_labels *labels, const packed_pairs *base)
{
	labels->base = base;
	labels->series.len = labels->ids.len = labels->count = 0;
}

static void add_id(struct request_labels *labels, const char *name, const char *value, size_t size)
{
	if (strlen(value) == 2 * size && made_of(value, DIGITS "abcdef") &&
	    value[strspn(value, "0")] && !packed_get(&labels->ids, name))
		packed_add(&labels->ids, name, value);
}

static bool is_free(const struct request_labels *labels, const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(reserved); i++) {
		if (!strcmp(name, reserved[i]))
			return false;
	}
	return *name && !strchr(DIGITS, *name) && !starts_with(name, "__") &&
	       !packed_get(labels->base, name) && !packed_get(&labels->series, name);
}

/* One bad name would make a server refuse the whole profile. */
static void add(struct request_labels *labels, struct reader raw_name, struct reader raw_value)
{
	char name[REQUEST_NAME_MAX + 1], value[LABEL_COPY_MAX + 1];

	if (!raw_name.left || raw_name.left > REQUEST_NAME_MAX || !raw_value.left)
		return;
	snprintf(name, sizeof(name), "%.*s", (int)raw_name.left, (const char *)raw_name.at);
	snprintf(value, sizeof(value), "%.*s", (int)raw_value.left, (const char *)raw_value.at);
	for (char *at = name; *(at += strspn(at, LETTERS DIGITS "_"));)
		*at = '_';
	if (!strcmp(name, PROFILE_LABEL_SPAN) || !strcmp(name, "profile_id")) {
		add_id(labels, PROFILE_LABEL_SPAN, value, SPAN_ID_SIZE);
	} else if (!strcmp(name, PROFILE_LABEL_TRACE)) {
		add_id(labels, name, value, TRACE_ID_SIZE);
	} else if (labels->count < LABELS_MAX && is_free(labels, name)) {
		packed_add(&labels->series, name, value);
		labels->count++;
	}
}

static struct reader text(const char *string)
{
	return reader_of(string, strlen(string));
}

void request_add_packed(struct request_labels *labels, struct reader packed)
{
	while (packed.left) {
		struct reader name = text(reader_string(&packed));

		add(labels, name, text(reader_string(&packed)));
	}
}

static void add_binary_id(struct request_labels *labels, const char *name, struct reader *bytes,
			  size_t size)
{
	char hex[2 * TRACE_ID_SIZE + 1];

	for (size_t i = 0; i < size; i++)
		snprintf(hex + 2 * i, sizeof("ff"), "%02x", (uint8_t)reader_uint(bytes, 1));
	add_id(labels, name, hex, size);
}

/* Each attribute is a name's number, a size and a value. Of two with one name, the last wins. */
static void add_attributes(struct request_labels *labels, struct reader bytes,
			   struct context *context)
{
	struct reader values[UINT8_MAX + 1];
	size_t known = 0;

	while (bytes.left) {
		size_t number = reader_uint(&bytes, 1), size = reader_uint(&bytes, 1);
		const void *value = reader_take(&bytes, size);

		while (known <= number)
			values[known++] = reader_of(NULL, 0);
		if (value)
			values[number] = reader_of(value, size);
	}
	for (size_t i = 0; i < known; i++) {
		if (values[i].left)
			add(labels, text(context_name(context, i) ?: ""), values[i]);
	}
}

void request_add_result(struct request_labels *labels, const struct walker_result *walked,
			struct context *context)
{
	struct reader items = walked->items;
	struct item item, before = { 0 };

	for (; items_next(&items, &item); before = item) {
		if (item.tag == TAG_LABEL_VALUE && before.tag == TAG_LABEL_NAME) {
			add(labels, before.bytes, item.bytes);
		} else if (item.tag == TAG_LABELS) {
			reader_string(&item.bytes);
			request_add_packed(labels, item.bytes);
		} else if (item.tag == TAG_SPAN) {
			add_binary_id(labels, PROFILE_LABEL_TRACE, &item.bytes, TRACE_ID_SIZE);
			add_binary_id(labels, PROFILE_LABEL_SPAN, &item.bytes, SPAN_ID_SIZE);
		} else if (item.tag == TAG_ATTRIBUTES) {
			add_attributes(labels, item.bytes, context);
		}
	}
}

/* The labels are sorted by name, so that equal sets make one series. */
void request_append_series(struct request_labels *labels, packed_pairs *to)
{
	pair_list *sorted = &labels->sorted;
	size_t room;

	sorted->len = 0;
	pairs_unpack(sorted, labels->base);
	room = WITH_BASE_MAX - MIN(sorted->len, WITH_BASE_MAX);
	sorted->len = 0;
	pairs_unpack(sorted, &labels->series);
	for (size_t i = 0; i < MIN(sorted->len, room); i++)
		packed_add(to, sorted->at[i].name, sorted->at[i].value);
}

void request_free(struct request_labels *labels)
{
	vec_free(&labels->series);
	vec_free(&labels->ids);
	vec_free(&labels->sorted);
}

static const char *const hints[] = { "otel", "customlabels", NULL };

/* Native programs keep their labels in thread-local storage. The walker is in sandbox/lang/. */
const struct runtime thread_labels_runtime = {
	.hints = hints,
};
