// SPDX-License-Identifier: Apache-2.0
#include "top/recent.h"

#include "report/attribute.h"
#include "report/label_keys.h"

#define NO_GROUP "[none]" /* the samples lack the label */

struct digest {
	struct second *second;
	const text_list *by;
	struct view view;
	VEC(uint32_t) functions; /* the index of a name, by the view's frame */
};

static uint32_t add_name(struct second *second, const char *name)
{
	return intern(&second->names, name, strlen(name) + 1);
}

static uint32_t adopt_name(struct second *second, char *name)
{
	uint32_t index = add_name(second, name);

	free(name);
	return index;
}

static const char *label_text(struct view *view, const Pprof__Sample *sample, const char *key)
{
	const char *text = view_label(view, sample, key);

	return text && *text ? text : NULL;
}

static char *join_labels(struct view *view, const Pprof__Sample *sample, const text_list *keys)
{
	char *joined = NULL;

	vec_for_each(key, keys) {
		char *earlier = joined;

		joined = xasprintf("%s%s%s", earlier ?: "", earlier ? ", " : "",
				   label_text(view, sample, *key) ?: NO_GROUP);
		free(earlier);
	}
	return joined;
}

static void read_labels(struct digest *digest, const Pprof__Sample *sample,
			struct second_stack *stack)
{
	struct view *view = &digest->view;
	struct second *second = digest->second;
	const char *leaf = view->frames.at[view->stack.at[view->stack.len - 1].frame].name;
	const char *pid = label_text(view, sample, PROFILE_LABEL_PID);
	const char *thread = label_text(view, sample, PROFILE_LABEL_THREAD) ?: NO_GROUP;
	const char *process = label_text(view, sample, PROFILE_LABEL_PROCESS) ?: thread;
	const char *cause = label_text(view, sample, PROFILE_LABEL_CAUSE);

	second->has_causes |= !!cause;
	stack->is_idle = !strcmp(label_text(view, sample, PROFILE_LABEL_IDLE) ?: "", "true");
	/* Nobody knows whose samples were lost, so they are a group of their own. */
	if (!pid && !strcmp(leaf, PROFILE_FRAME_LOST)) {
		for (size_t i = 0; i < GROUPING_COUNT; i++)
			stack->groups[i] = add_name(second, PROFILE_FRAME_LOST);
		return;
	}
	stack->groups[GROUP_SERVICE] =
		add_name(second, label_text(view, sample, PROFILE_LABEL_SERVICE) ?: NO_GROUP);
	stack->groups[GROUP_PROCESS] = pid ? adopt_name(second, xasprintf("%s %s", process, pid))
					   : add_name(second, process);
	stack->groups[GROUP_THREAD] =
		strcmp(process, thread) ? adopt_name(second, xasprintf("%s/%s", process, thread))
					: add_name(second, thread);
	stack->groups[GROUP_CAUSE] = add_name(second, cause ?: NO_GROUP);
	if (digest->by->len)
		stack->groups[GROUP_LABELS] =
			adopt_name(second, join_labels(view, sample, digest->by));
}

static uint32_t function_of(struct digest *digest, uint32_t index)
{
	while (digest->functions.len <= index) {
		const struct view_frame *frame = &digest->view.frames.at[digest->functions.len];
		const char *file =
			frame->kind == FRAME_KERNEL ? KERNEL_FILE : basename(frame->file);

		vec_push(&digest->functions,
			 adopt_name(digest->second, xasprintf("%s\t%s", frame->name, file)));
	}
	return digest->functions.at[index];
}

/*
 * A feed waits for no DWARF, so it knows the inlined calls of only some addresses. To keep those
 * would split one function's time between two rows.
 */
static void keep_real_calls(struct view *view)
{
	size_t kept = 0;

	vec_for_each(call, &view->stack) {
		if (!call->inlined && view->frames.at[call->frame].kind != FRAME_PROCESS)
			view->stack.at[kept++] = *call;
	}
	view->stack.len = kept;
}

static void add_sample(struct digest *digest, const Pprof__Sample *sample)
{
	struct second *second = digest->second;
	struct second_stack stack = { .first = second->calls.len };
	struct view *view = &digest->view;

	view_load_stack(view, sample);
	keep_real_calls(view);
	stack.depth = view->stack.len;
	stack.named = attribute_stack(view);
	vec_for_each(call, &view->stack)
		vec_push(&second->calls, function_of(digest, call->frame));
	for (size_t i = 0; i < MIN(sample->n_value, TYPE_COLUMNS_MAX); i++)
		stack.values[i] = view_value(sample, i);
	read_labels(digest, sample, &stack);
	vec_push(&second->stacks, stack);
}

static struct second digest_second(const struct feed_second *given, const struct filter *filter,
				   const text_list *by)
{
	const Pprof__Profile *message = given->message;
	struct second second = { .start_ns = message->time_nanos,
				 .end_ns = (uint64_t)message->time_nanos + message->duration_nanos,
				 .samples = given->samples,
				 .lost = given->lost };
	const struct view_options options = { 0 };
	text_list keys = { 0 };
	struct digest digest = { .second = &second, .by = &keys };
	struct filter_pass pass;

	vec_for_each(key, by)
		vec_push(&keys, label_key_resolve(message, *key));
	view_init(&digest.view, message, 0, &options);
	filter_begin(&pass, filter, message);
	for (size_t i = 0; i < message->n_sample; i++) {
		if (filter_keeps(&pass, message->sample[i]))
			add_sample(&digest, message->sample[i]);
	}
	for (size_t i = 0; i < message->n_comment && !second.note; i++) {
		const char *comment = view_text(&digest.view, message->comment[i]);

		if (starts_with(comment, PROFILE_NOTE))
			second.note = xasprintf("%s", comment);
	}
	filter_end(&pass);
	view_uninit(&digest.view);
	vec_free(&digest.functions);
	vec_free(&keys);
	interner_seal(&second.names);
	return second;
}

static void remove_second(struct recent *recent, size_t index)
{
	struct second *second = &recent->seconds.at[index];

	interner_free(&second->names);
	vec_free(&second->stacks);
	vec_free(&second->calls);
	free(second->note);
	vec_remove(&recent->seconds, index);
	recent->shown -= index < recent->shown;
}

/* Warns once, at the first second that has samples. */
static void check_keys(struct recent *recent, const Pprof__Profile *message,
		       const struct filter *filter)
{
	struct label_keys keys = { 0 };

	if (recent->has_checked_keys || !filter || !message->n_sample)
		return;
	recent->has_checked_keys = true;
	label_keys_add(&keys, message);
	label_keys_warn(&keys, filter);
	label_keys_free(&keys);
}

void recent_take(struct recent *recent, const struct feed_second *given,
		 const struct filter *filter, const text_list *by, bool is_paused)
{
	check_keys(recent, given->message, filter);
	vec_push(&recent->seconds, digest_second(given, filter, by));
	if (!is_paused)
		recent_resume(recent);
	else if (recent->seconds.len - recent->shown > RECENT_SECONDS)
		remove_second(recent, recent->shown);
}

/* Seconds that are later than the new one come from before a step of the clock. */
void recent_show_next(struct recent *recent)
{
	uint64_t newest;

	if (recent->shown == recent->seconds.len)
		return;
	newest = recent->seconds.at[recent->shown].end_ns;
	while (recent->shown && recent->seconds.at[recent->shown - 1].end_ns > newest)
		remove_second(recent, recent->shown - 1);
	if (++recent->shown > RECENT_SECONDS)
		remove_second(recent, 0);
}

void recent_resume(struct recent *recent)
{
	while (recent->shown < recent->seconds.len)
		recent_show_next(recent);
}

void recent_clear(struct recent *recent)
{
	while (recent->seconds.len)
		remove_second(recent, recent->seconds.len - 1);
	vec_free(&recent->seconds);
}
