// SPDX-License-Identifier: Apache-2.0
#include "aggregate/open_profiles.h"

#include "model/labels.h"

#define FIRST_BLOCK_SIZE (64 * KIB) /* of an interval's arena */
#define MAIN_SIZE_LIMIT                                                          \
	(128 * MIB) /* the daemon gets this far only while its exporter is stuck \
		     */

static struct losses losses_so_far(struct open_profiles *profiles, enum profile_type type)
{
	struct losses sum = source_losses(profiles->source, type);

	losses_add(&sum, &profiles->earlier_losses[type], 1);
	return sum;
}

void open_profiles_init(struct open_profiles *profiles, struct source *source)
{
	*profiles = (struct open_profiles){ .size_limit = MAIN_SIZE_LIMIT, .source = source };
	vec_push(&profiles->all, xzalloc(sizeof(struct open_profile)));
	open_profiles_begin(profiles, profiles->all.at[0]);
}

void open_profiles_free(struct open_profiles *profiles)
{
	interval_free(profiles->all.at[0]->interval);
	free(profiles->all.at[0]);
	vec_free(&profiles->all);
}

void open_profiles_switch(struct open_profiles *profiles, struct source *source)
{
	for_each_type(type)
		profiles->earlier_losses[type] = losses_so_far(profiles, type);
	profiles->source = source;
}

struct open_profile *open_profiles_open(struct open_profiles *profiles, const char *service,
					bool all_types)
{
	struct open_profile *open_profile = xzalloc(sizeof(*open_profile));

	open_profile->service = service ? xasprintf("%s", service) : NULL;
	open_profile->has_all_types = all_types;
	for_each_type(type)
		open_profile->losses[type] = losses_so_far(profiles, type);
	vec_push(&profiles->all, open_profile);
	open_profiles_begin(profiles, open_profile);
	return open_profile;
}

void open_profiles_close(struct open_profiles *profiles, struct open_profile *open_profile)
{
	for (size_t i = profiles->all.len; i--;) {
		if (profiles->all.at[i] == open_profile)
			vec_remove(&profiles->all, i);
	}
	profiles->size -= open_profile->size;
	free(open_profile->service);
	free(open_profile);
}

void open_profiles_begin(struct open_profiles *profiles, struct open_profile *open_profile)
{
	type_set types = open_profile == profiles->all.at[0] || open_profile->has_all_types
				 ? source_configuration(profiles->source)->types
				 : 0;
	struct interval **link = &open_profile->interval;
	uint64_t now = now_ns(), start = clock_ns(CLOCK_REALTIME);

	open_profile->began_at = open_profile->began_at ?: now;
	start -= now - open_profile->began_at;
	for_each_type(type) {
		const struct interval fresh = {
			.type = type,
			.source = source_name(profiles->source),
			.period_ns = source_configuration(profiles->source)->period_ns,
			.start_ns = start,
			.began_at = open_profile->began_at,
		};

		if (type != TYPE_CPU && !(types & TYPE_BIT(type)))
			continue;
		*link = xduplicate(&fresh, sizeof(fresh));
		if (source_left_out(profiles->source))
			(*link)->cpus_left_out =
				arena_text(&(*link)->arena, source_left_out(profiles->source));
		link = &(*link)->next;
	}
}

/* Sets @lost, by type, to what the profile's intervals have lost since they began. */
static void take_losses(struct open_profiles *profiles, struct open_profile *open_profile,
			struct losses lost[TYPE_COUNT])
{
	type_set types = 0;

	for (const struct interval *at = open_profile->interval; at; at = at->next)
		types |= types_of_samples(TYPE_BIT(at->type));
	for_each_type(type) {
		if (!(types & TYPE_BIT(type)))
			continue;
		lost[type] = losses_so_far(profiles, type);
		losses_add(&lost[type], &open_profile->losses[type], -1);
		losses_add(&open_profile->losses[type], &lost[type], 1);
	}
}

static void set_wall_losses(struct interval *first, struct interval *wall,
			    const struct losses lost[TYPE_COUNT])
{
	for_each_type(type) {
		if (!(TYPES_IN_WALL & TYPE_BIT(type)))
			continue;
		losses_add(&wall->stats.losses, &lost[type], 1);
		if (!interval_of(first, type))
			losses_add(&wall->own_stats.losses, &lost[type], 1);
	}
	wall->lost_ns.cpu = lost[TYPE_CPU].weight;
	wall->lost_ns.runqueue = lost[TYPE_RUNQUEUE].weight;
}

struct interval *open_profiles_end(struct open_profiles *profiles,
				   struct open_profile *open_profile, uint64_t time,
				   const packed_pairs *lost_labels)
{
	uint64_t duration = (time ?: now_ns()) - open_profile->began_at;
	struct interval *first = open_profile->interval;
	struct losses lost[TYPE_COUNT] = { 0 };

	/* Losses cannot be attributed to one service. */
	if (!open_profile->service)
		take_losses(profiles, open_profile, lost);
	for (struct interval *interval = first; interval; interval = interval->next) {
		interval->stats.losses = lost[interval->type];
		if (interval->type == TYPE_WALL)
			set_wall_losses(first, interval, lost);
		interval->duration_ns = duration;
		interval_seal(interval, lost_labels);
	}
	open_profile->interval = NULL;
	open_profile->began_at += duration;
	if (!open_profile->overflowed)
		return first;
	interval_free(first);
	return NULL;
}

static void add_and_measure(struct open_profiles *profiles, struct open_profile *open_profile,
			    struct interval *interval, const struct trace *trace,
			    struct amount amount)
{
	size_t before = interval_size(interval), grown;
	struct trace untimed = *trace;

	untimed.time = 0;
	interval_add(interval, &untimed, amount);
	grown = (open_profile->size ? 0 : FIRST_BLOCK_SIZE) + interval_size(interval) - before;
	__atomic_add_fetch(&open_profile->size, grown, __ATOMIC_RELAXED);
	profiles->size += grown;
}

static void empty_largest(struct open_profiles *profiles)
{
	struct open_profile *largest = profiles->all.at[0];

	vec_for_each(open_profile, &profiles->all) {
		if ((*open_profile)->size > largest->size)
			largest = *open_profile;
	}
	profiles->size -= __atomic_exchange_n(&largest->size, 0, __ATOMIC_RELAXED);
	__atomic_store_n(&largest->overflowed, true, __ATOMIC_RELAXED);
	interval_free(largest->interval);
	open_profiles_begin(profiles, largest);
}

static void count(struct sample_stats *stats, const struct trace *trace, struct amount amount,
		  enum walk_end end, bool overflowed)
{
	stats->samples++;
	stats->ends[end]++;
	stats->overflowed += overflowed;
	stats->unnamed += trace->unnamed;
	if (trace->key.hints & HINT_STALLED)
		stats->stalled_ns += amount.weight;
}

void open_profiles_add(struct open_profiles *profiles, enum profile_type type,
		       const struct trace *trace, struct amount amount, enum walk_end end,
		       bool overflowed)
{
	const char *service =
		profiles->all.len > 1 ? packed_get(trace->labels, PROFILE_LABEL_SERVICE) : "";

	vec_for_each(open_profile, &profiles->all) {
		struct interval *interval = interval_of((*open_profile)->interval, type);
		bool is_cut = false;

		if (!interval || (*open_profile)->overflowed ||
		    ((*open_profile)->service && strcmp((*open_profile)->service, service) != 0))
			continue;
		if (open_profile != profiles->all.at)
			add_and_measure(profiles, *open_profile, interval, trace, amount);
		else
			is_cut =
				!interval_add_within(interval, trace, amount, profiles->size_limit);
		count(&interval->stats, trace, amount, is_cut ? END_MEMORY : end, overflowed);
		if (type == TYPE_WALL && !trace->is_copy)
			count(&interval->own_stats, trace, amount, is_cut ? END_MEMORY : end,
			      overflowed);
	}
	while (profiles->size > OPEN_PROFILES_MAX_MIB * MIB)
		empty_largest(profiles);
}

void open_profiles_lose(struct open_profiles *profiles, enum profile_type type,
			enum loss_cause cause, uint64_t weight)
{
	profiles->earlier_losses[type].samples[cause]++;
	profiles->earlier_losses[type].weight += weight;
}

void open_profiles_mark(const struct open_profiles *profiles, uint64_t now)
{
	vec_for_each(open_profile, &profiles->all) {
		for (const struct interval *at = (*open_profile)->interval; at; at = at->next) {
			vec_for_each(mapping, &at->mappings)
				file_version_mark((*mapping)->version, now);
		}
	}
}
