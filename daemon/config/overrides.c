// SPDX-License-Identifier: Apache-2.0
/* Applies the command line's flags over the config file. */
#include "config/load.h"
#include "sink/kind.h"

#define EVERY_SINK "sinks."

static struct sink_config *add_sink(struct config *config, const struct sink_kind *kind)
{
	struct sink_config *sink = sink_config_new(kind, &config->arena);

	vec_push(&config->sinks, sink);
	return sink;
}

/* Returns the sink that has @kind's name, or else the only sink of @kind, or else NULL. */
static struct sink_config *find_sink(struct config *config, const struct sink_kind *kind)
{
	struct sink_config *found = NULL;
	size_t count = 0;

	vec_for_each(sink, &config->sinks) {
		if ((*sink)->kind != kind)
			continue;
		if (!strcmp((*sink)->name, kind->name))
			return *sink;
		found = *sink;
		count++;
	}
	return count == 1 ? found : NULL;
}

/* Returns the kind of sink that a key such as "otlp.url" is for, or NULL. */
static const struct sink_kind *sink_kind_of(const struct override *override)
{
	for (const struct sink_kind *const *kind = sink_kinds; *kind; kind++) {
		if (starts_with(override->key, (*kind)->name) &&
		    override->key[strlen((*kind)->name)] == '.')
			return *kind;
	}
	return NULL;
}

/* @sink is @object, or NULL if that is not a sink. */
static int set_key(struct loading *loading, const struct key *key, void *object,
		   const struct override *override, struct sink_config *sink)
{
	char *value = arena_text(loading->arena, override->value), *first = value;

	if (key_takes_pairs(key) &&
	    (!strsep(&value, key->kind == KEY_LABELS ? "=" : "=:") || !value))
		return fail(loading->error, "%s takes NAME=VALUE", override->flag);
	if (sink && sink->kind->before_flag)
		sink->kind->before_flag(sink, override->flag, key->name, first);
	return key_takes_pairs(key) ? schema_set_pair(loading, key, object, first, value)
				    : schema_set(loading, key, object, override->flag, value);
}

static int apply_one(struct config *config, struct loading *loading,
		     const struct override *override)
{
	const struct sink_kind *kind = sink_kind_of(override);
	char *rest = arena_text(loading->arena, override->key), *first = strsep(&rest, ".");
	const struct key *key = schema_find(config_keys, first);
	struct sink_config *sink;

	if (!rest)
		return set_key(loading, key, config, override, NULL);
	if (!kind)
		return set_key(loading, schema_find(key->keys, rest), (char *)config + key->offset,
			       override, NULL);
	sink = find_sink(config, kind) ?: add_sink(config, kind);
	return set_key(loading, schema_find(kind->keys, rest), sink, override, sink);
}

/* "sinks.KEY" sets the key of every sink that has it. */
static int apply_to_sinks(struct config *config, struct loading *loading,
			  const struct override *override)
{
	bool used = false;

	vec_for_each(sink, &config->sinks) {
		const struct key *key =
			schema_find((*sink)->kind->keys, override->key + strlen(EVERY_SINK));

		if (key && set_key(loading, key, *sink, override, *sink))
			return -1;
		used = used || key;
	}
	return used ? 0 : fail(loading->error, "%s has no sink to apply to", override->flag);
}

static void keep_flag_sinks(struct config *config, const struct config_source *source)
{
	bool any = false;

	vec_for_each(override, &source->overrides) {
		struct sink_config *sink = find_sink(config, sink_kind_of(override));

		if (sink)
			any = sink->named_by_upload = true;
	}
	for (size_t i = config->sinks.len; any && i--;) {
		struct sink_config *sink = config->sinks.at[i];

		if (sink->named_by_upload)
			continue;
		schema_free(sink->kind->keys, sink);
		vec_remove(&config->sinks, i);
	}
}

int overrides_apply(struct config *config, const struct config_source *source, struct error *error)
{
	struct loading loading = { .arena = &config->arena, .error = error };
	const struct cpus cpus = config->cpus;
	type_set types = config->types;

	/* Repeated flags for types or CPUs add up, and together replace the file's set. */
	config->types = 0;
	config->cpus = (struct cpus){ 0 };
	vec_for_each(override, &source->overrides) {
		if (!starts_with(override->key, EVERY_SINK) &&
		    apply_one(config, &loading, override))
			return -1;
	}
	config->types = config->types ?: types ?: TYPE_BIT(TYPE_CPU);
	if (!cpus_count(&config->cpus))
		config->cpus = cpus;
	if (source->scope == CONFIG_FLAGS_ONLY)
		return 0;
	if (source->scope == CONFIG_FOR_UPLOAD)
		keep_flag_sinks(config, source);
	for (const struct sink_kind *const *kind = sink_kinds; *kind; kind++) {
		if (!config->sinks.len && source->scope != CONFIG_PATHS_ONLY &&
		    (*kind)->is_in_environment && (*kind)->is_in_environment())
			add_sink(config, *kind);
	}
	vec_for_each(override, &source->overrides) {
		if (starts_with(override->key, EVERY_SINK) &&
		    apply_to_sinks(config, &loading, override))
			return -1;
	}
	if (!config->sinks.len && source->scope != CONFIG_FOR_UPLOAD)
		add_sink(config, &directory_sink)->destination = arena_adopt(
			&config->arena, xasprintf("%s/archive", config->state_directory));
	return 0;
}
