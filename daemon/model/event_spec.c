// SPDX-License-Identifier: Apache-2.0
#include "model/event_spec.h"

#include <ctype.h>
#include <fnmatch.h>
#include <linux/perf_event.h>
#include <stdio.h>

#include "base/parse.h"
#include "base/vec.h"

#define MAX_PERIOD (UINT64_C(1) << 40)
#define MIN_COUNTER_PERIOD 10000 /* any less would keep a CPU in its overflow interrupt */
#define WORD "+([A-Za-z0-9_.-])"
#define FORMS \
	"a counter such as cycles, tracepoint:GROUP:NAME, kprobe:FUNCTION, uprobe:FILE:FUNCTION or usdt:FILE:PROVIDER:NAME"

/*
 * The kernel reaches these on its way to finish a sample, so each sample would cause the next.
 * A kprobe that an NMI of ours reaches inside its own handler would also crash the kernel.
 */
#define LOOPING_TRACEPOINTS \
	"@(ipi:*|ftrace:*|preemptirq:*|nmi:*|irq_vectors:irq_work_*|msr:write_msr|rcu:rcu_@(dyntick|watching))"
#define LOOPING_ARM64_TRACEPOINTS "irq:irq_handler_*"
#define LOOPING_FUNCTIONS                                                                       \
	"@(*irq_work*|*_@(IPI|ipi)?(_*)|ipi_*|irq_@(enter|exit)*|__irq_exit*|*apic_eoi*|gic_*|" \
	"?(__)unwind_*|?(__)orc_find|ktime_get_mono_fast_ns|rcu_is_watching|__rcu_read_*|"      \
	"arch_stack_walk|stack_trace_save|__task_pid_nr_ns|?(__)mem@(cpy|set|move)|"            \
	"pyroprof:*)"

const struct event_spec exceptions_event = {
	"exceptions", KIND_EXCEPTIONS, TYPE_EXCEPTIONS, .place = "", .function = "",
};

const struct event_spec alloc_event = {
	"alloc", KIND_ALLOC, TYPE_ALLOC, .place = "", .function = "",
};

/* The settings that follow an event, after commas. Each is NULL unless it was given. */
struct modifiers {
	const char *name, *weight, *unit, *period;
};

static bool matches(const char *pattern, const char *text)
{
	return !fnmatch(pattern, text, FNM_EXTMATCH);
}

/* They are cut from the end, since a C++ function may have commas of its own. */
static int cut_modifiers(char *text, struct modifiers *modifiers, struct error *error)
{
	static const char *const keys[] = { "name", "weight", "unit", "period", NULL };
	const char **values[] = { &modifiers->name, &modifiers->weight, &modifiers->unit,
				  &modifiers->period };

	for (char *comma; (comma = strrchr(text, ',')) && matches(",*( )+([a-z])=*", comma);) {
		char *value = comma + 1 + strspn(comma + 1, " "), *key = strsep(&value, "=");
		uint64_t index;

		if (parse_choice("a comma", key, keys, &index, error))
			return -1;
		if (*values[index])
			return fail(error, "%s is given twice", key);
		*values[index] = value;
		*comma = '\0';
	}
	return 0;
}

static bool find_counter(const char *text, struct counter_name *counter)
{
	for (size_t i = 0; counter_name_at(i, counter); i++) {
		if (!strcasecmp(text, counter->name) ||
		    (counter->alias && !strcasecmp(text, counter->alias)))
			return true;
	}
	if (!matches("r+([0-9a-fA-F])", text) || strlen(text) > 1 + 16)
		return false;
	*counter = (struct counter_name){ .perf_type = PERF_TYPE_RAW,
					  .config = strtoull(text + 1, NULL, 16) };
	snprintf(counter->name, sizeof(counter->name), "%s", text);
	return true;
}

bool is_software_event(const struct event_spec *spec)
{
	return spec->kind == KIND_COUNTER && spec->perf_type == PERF_TYPE_SOFTWARE &&
	       spec->config != PERF_COUNT_SW_CPU_CLOCK;
}

/* Each of these fills in @spec from @text, which it may cut, and returns the default name. */

static char *parse_counter(struct event_spec *spec, const char *text, struct error *error)
{
	struct counter_name counter;

	if (!find_counter(text, &counter) &&
	    TYPE_BIT(type_named(text, strlen(text))) & TYPES_BUILT_IN) {
		fail(error, "it is a profile type (give it with -t, or in profile_types)");
		return NULL;
	}
	if (!find_counter(text, &counter)) {
		fail(error, "%s (list them with: pyroprof record -e list)",
		     strchr(text, ',') ? "give each event by itself" : "there is no such counter");
		return NULL;
	}
	spec->perf_type = counter.perf_type;
	spec->config = counter.config;
	spec->period = is_software_event(spec);
	return xasprintf("%s", counter.name);
}

static char *refuse_loop(struct error *error)
{
	fail(error, "taking a sample reaches it, so it would feed itself");
	return NULL;
}

bool tracepoint_feeds_itself(const char *name)
{
#ifdef __aarch64__
	if (matches(LOOPING_ARM64_TRACEPOINTS, name))
		return true;
#endif
	return matches(LOOPING_TRACEPOINTS, name);
}

static char *parse_tracepoint(struct event_spec *spec, char *text, struct error *error)
{
	if (tracepoint_feeds_itself(text))
		return refuse_loop(error);
	spec->place = strsep(&text, ":");
	spec->function = text;
	return xasprintf("tracepoint_%s", text);
}

static char *parse_kprobe(struct event_spec *spec, char *text, struct error *error)
{
	if (matches(LOOPING_FUNCTIONS, text))
		return refuse_loop(error);
	spec->function = text;
	return xasprintf("kprobe_%s", text);
}

static char *parse_user_probe(struct event_spec *spec, char *text, struct error *error)
{
	(void)error;
	spec->place = strsep(&text, ":");
	spec->function = text;
	return xasprintf("%s_%s", spec->kind == KIND_USDT ? "usdt" : "uprobe", text);
}

static char *parse_kind(struct event_spec *spec, char *text, struct error *error)
{
	static const struct {
		const char *prefix, *pattern, *form;
		char *(*parse)(struct event_spec *spec, char *text, struct error *error);
	} kinds[] = {
		[KIND_TRACEPOINT] = { "tracepoint:", "[!.]*([A-Za-z0-9_-]):[!.]*([A-Za-z0-9_-])",
				      "GROUP:NAME", parse_tracepoint },
		[KIND_KPROBE] = { "kprobe:", "?(" WORD ":)" WORD, "FUNCTION", parse_kprobe },
		[KIND_UPROBE] = { "uprobe:", "+([!:]):[!:]*", "FILE:FUNCTION", parse_user_probe },
		[KIND_USDT] = { "usdt:", "+([!:]):" WORD ":" WORD, "FILE:PROVIDER:NAME",
				parse_user_probe },
	};

	if (!strchr(text, ':'))
		return parse_counter(spec, text, error);
	for (spec->kind = KIND_TRACEPOINT; spec->kind < ARRAY_SIZE(kinds); spec->kind++) {
		const char *prefix = kinds[spec->kind].prefix;

		if (!starts_with(text, prefix))
			continue;
		text += strlen(prefix);
		if (matches(kinds[spec->kind].pattern, text) &&
		    (spec->kind != KIND_TRACEPOINT || !strchr(text, '/')))
			return kinds[spec->kind].parse(spec, text, error);
		fail(error, "it must have the form %s%s", prefix, kinds[spec->kind].form);
		return NULL;
	}
	if (matches("+([a-z0-9_]):+([a-z0-9_])", text) && strlen(strchr(text, ':')) > strlen(":uk"))
		fail(error, "it is not an event (for a tracepoint, write tracepoint:%s)", text);
	else
		fail(error, "it is not " FORMS);
	return NULL;
}

static int parse_argument(struct event_spec *spec, const char *text, struct error *error)
{
	const bool is_usdt = spec->kind == KIND_USDT;
	unsigned long most = is_usdt ? USDT_ARGUMENTS_MAX : EVENT_ARGUMENTS_MAX, number = 0;
	char *type = NULL;

	if (matches(is_usdt ? "arg+([0-9])" : "arg+([0-9])?(:[su]@(8|16|32|64))", text))
		number = strtoul(text + strlen("arg"), &type, 10);
	if (!number || number > most)
		return fail(error, "weight takes arg1 to arg%lu%s, not '%s'", most,
			    is_usdt ? "" : ", which may have a type as in arg2:s32", text);
	spec->argument =
		(struct event_argument){ number,
					 *type ? strtoul(type + 2, NULL, 10) / 8 : sizeof(uint64_t),
					 !*type || type[1] == 's' };
	return 0;
}

static int apply_modifiers(struct event_spec *spec, const struct modifiers *modifiers,
			   struct error *error)
{
	const struct range periods = { is_software_event(spec) ? 1 : MIN_COUNTER_PERIOD,
				       MAX_PERIOD };

	if (modifiers->unit && !modifiers->weight)
		return fail(error, "a unit needs a weight");
	if (modifiers->period && spec->kind != KIND_COUNTER)
		return fail(error, "only a counter takes a period");
	if (modifiers->period &&
	    parse_number("period", modifiers->period, periods, &spec->period, error))
		return -1;
	if (!modifiers->weight)
		return 0;
	if (spec->kind == KIND_COUNTER)
		return fail(error, "a counter takes no weight");
	if (spec->kind != KIND_TRACEPOINT)
		return parse_argument(spec, modifiers->weight, error);
	spec->field = modifiers->weight;
	return 0;
}

/* Keeps what a metric's name may have, in lower case, with no two underscores together. */
static void tidy_name(char *name)
{
	char *to = name;

	for (const char *at = name; *at; at++) {
		if (isascii(*at) && isalnum(*at))
			*to++ = (char)tolower(*at);
		else if (to > name && to[-1] != '_')
			*to++ = '_';
	}
	to[-(to > name && to[-1] == '_')] = '\0';
}

static int choose_type(struct event_spec *spec, char *usual, const struct modifiers *modifiers,
		       struct error *error)
{
	static const char *const units[] = { "sum", "bytes", "nanoseconds", NULL };
	char name[2 * EVENT_TEXT_MAX];
	const char *stem = modifiers->name ?: usual, *suffix;
	uint64_t unit = 0;

	tidy_name(usual);
	if (modifiers->unit && parse_choice("unit", modifiers->unit, units, &unit, error))
		return -1;
	/* The end of a name says whether it has a weight, and in what unit. */
	suffix = type_weight_suffix(stem);
	if (modifiers->weight)
		suffix = suffix && !strcmp(suffix, units[unit]) ? NULL : units[unit];
	else if (suffix)
		suffix = "events";
	snprintf(name, sizeof(name), "%s%s%s", stem, suffix ? "_" : "", suffix ?: "");
	spec->type = type_of_event(name, strlen(name));
	if (spec->type != TYPE_COUNT)
		return 0;
	if (type_is_event_name(name, strlen(name)))
		return fail(error, "too many names of events have been in use (restart)");
	return fail(
		error,
		"'%.80s' cannot be its name (add ,name=NAME with up to %d small letters, digits and underscores, other than a profile type's)",
		name, TYPE_NAME_MAX);
}

static int parse(struct event_spec *spec, char *text, struct error *error)
{
	struct modifiers modifiers = { 0 };
	char *usual;
	int result;

	if (cut_modifiers(text, &modifiers, error))
		return -1;
	usual = parse_kind(spec, text, error);
	result = !usual || apply_modifiers(spec, &modifiers, error) ||
		 choose_type(spec, usual, &modifiers, error);
	free(usual);
	return -result;
}

const struct event_spec *event_spec_parse(const char *text, struct error *error)
{
	static VEC(const struct event_spec *) known;
	static struct arena arena;
	struct event_spec spec = { .place = "", .function = "" };
	struct error cause;

	vec_for_each(other, &known) {
		if (!strcmp((*other)->text, text))
			return *other;
	}
	if (strlen(text) >= EVENT_TEXT_MAX) {
		fail(error, "an event may have at most %d bytes", EVENT_TEXT_MAX - 1);
		return NULL;
	}
	spec.text = arena_text(&arena, text);
	if (parse(&spec, arena_text(&arena, text), &cause)) {
		fail(error, "cannot sample '%s': %s", text, cause.text);
		return NULL;
	}
	vec_push(&known, memcpy(arena_alloc(&arena, sizeof(spec)), &spec, sizeof(spec)));
	return known.at[known.len - 1];
}

int event_list_add(struct event_list *list, const char *text, struct error *error)
{
	const struct event_spec *spec = event_spec_parse(text, error);

	if (!spec)
		return -1;
	for (size_t i = 0; i < list->len; i++) {
		if (list->at[i] == spec)
			return 0;
		if (list->at[i]->type == spec->type)
			return fail(error,
				    "'%s' and '%s' are both named %s (add ,name=NAME to one)",
				    list->at[i]->text, text, profile_types[spec->type].name);
	}
	if (list->len == EVENTS_MAX)
		return fail(error, "at most %d events can be sampled at once", EVENTS_MAX);
	list->at[list->len++] = spec;
	return 0;
}

type_set event_list_types(const struct event_list *list, unsigned int kinds)
{
	type_set types = 0;

	for (size_t i = 0; i < list->len; i++)
		types |= kinds & KIND_BIT(list->at[i]->kind) ? TYPE_BIT(list->at[i]->type) : 0;
	return types;
}
