// SPDX-License-Identifier: Apache-2.0
/* Chooses the Go endpoints to scrape in an interval, and the labels of each. Drain thread. */
#include "collect/pipeline.h"
#include "model/labels.h"
#include "target/endpoints.h"

static void add_scrapes(struct interval *interval, const packed_pairs *urls,
			const packed_pairs *labels)
{
	for_each_type(type) {
		const char *url = packed_get(urls, profile_types[type].name);
		packed_pairs copy = { .len = labels->len };

		vec_for_each(known, &interval->scrapes)
			url = url && strcmp(known->url, url) != 0 ? url : NULL;
		if (!url)
			continue;
		copy.at = arena_copy(&interval->arena, labels->at, labels->len);
		vec_push(&interval->scrapes, { type, arena_text(&interval->arena, url), copy });
	}
}

static int busiest_first(const void *left, const void *right)
{
	const struct target *a = *(struct target *const *)left, *b = *(struct target *const *)right;

	return compare_u64(b->samples, a->samples) ?: targets_compare(left, right);
}

static bool is_sampled(const struct targets *targets, const struct endpoint *endpoint)
{
	const struct target *target;

	if (!(endpoint->types & TYPE_BIT(TYPE_CPU)))
		return false;
	table_for_each(target, &targets->by_key) {
		if (target->relabeled.types & TYPE_BIT(TYPE_CPU) &&
		    endpoint_has_cpu_of(
			    targets->relabel_context.settings, endpoint,
			    packed_get(&target->relabeled.labels, PROFILE_LABEL_SERVICE)))
			return true;
	}
	return false;
}

/* If several targets share an endpoint, the config's labels win, and then the busiest target's. */
void scrape_list_fill(struct targets *targets, struct interval *interval)
{
	packed_pairs urls = { 0 }, labels = { 0 };
	VEC(struct target *) owners = { 0 };
	struct target *target;

	table_for_each(target, &targets->by_key) {
		if (target_is_pending(target) || (target->cgroup && target->cgroup->state.removed))
			continue;
		targets_relabel(targets, target);
		if (target->relabeled.scrapes.len)
			vec_push(&owners, target);
	}
	vec_for_each(endpoint, &targets->relabel_context.settings->endpoints) {
		urls.len = 0;
		endpoint_urls(endpoint, is_sampled(targets, endpoint) ? TYPE_BIT(TYPE_CPU) : 0,
			      &urls);
		relabel_ownerless(&targets->relabel_context, PROFILE_NO_SERVICE, &endpoint->labels,
				  &labels);
		add_scrapes(interval, &urls, &labels);
	}
	vec_sort(&owners, busiest_first);
	vec_for_each(owner, &owners)
		add_scrapes(interval, &(*owner)->relabeled.scrapes, &(*owner)->relabeled.labels);
	vec_free(&owners);
	vec_free(&labels);
	vec_free(&urls);
}
