// SPDX-License-Identifier: Apache-2.0
#include "source/module_triggers.h"

#include <errno.h>

#include "source/triggers.h"

static int add_event(struct control *control, unsigned int number, struct error *error)
{
	const struct event_spec *spec = control->events.at[number];
	struct pyroprof_trigger trigger;
	int result;

	if (trigger_features(spec) & ~control->features)
		return fail(error, "%s", trigger_explain(spec->kind, EOPNOTSUPP));
	if (trigger_define(spec, &trigger, error))
		return -1;
	result = control_add_trigger(control, number, &trigger,
				     spec->kind == KIND_KPROBE ? spec->function : NULL);
	return result ? fail(error, "the module refuses it: %s", strerror(-result)) : 0;
}

static int add_ticks(struct control *control, struct error *error)
{
	struct pyroprof_trigger trigger;
	int result;

	if (trigger_define_ticks(&trigger, error))
		return -1;
	result = control_add_trigger(control, TRIGGER_OF_TICKS, &trigger, NULL);
	return result ? fail(error, "the module refuses it: %s", strerror(-result)) : 0;
}

int module_triggers_add(struct control *control, struct source_config *config, struct error *error)
{
	struct error cause;

	if (!(trigger_features(&alloc_event) & ~control->features))
		config->types = types_with_implied(config->types);
	control->events = config->events;
	for (unsigned int i = 0; i < config->events.len; i++) {
		const struct event_spec *spec = config->events.at[i];

		if (config->types & TYPE_BIT(spec->type) && add_event(control, i, &cause) &&
		    backend_drop_event(config, spec, cause.text, error))
			return -1;
	}
	if (config->ticks_by_cycles && add_ticks(control, &cause))
		return backend_keep_timer(config, cause.text, error);
	return 0;
}

/* A daemon keeps an event whose counter is taken, since that may be given back. */
int module_triggers_check(struct control *control, struct source_config *config,
			  struct error *error)
{
	for (unsigned int i = 0; i < config->events.len; i++) {
		const struct event_spec *spec = config->events.at[i];
		struct pyroprof_trigger_state state;
		int number;

		if (!(config->types & TYPE_BIT(spec->type)) ||
		    control_get_trigger(control, i, &state) || state.cpus)
			continue;
		number = state.displaced_cpus && config->one_off ? EBUSY : (int)state.error;
		if (number &&
		    backend_drop_event(config, spec, trigger_explain(spec->kind, number), error))
			return -1;
	}
	return 0;
}
