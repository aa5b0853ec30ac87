// SPDX-License-Identifier: Apache-2.0
/* YAML's merge key, <<, which libyaml leaves to its caller. */
#include "config/load.h"

#define CHAIN_MAX 16

/* Bounds the work, since aliases let a small file stand for a huge one. */
#define COMPARISONS_MAX 10000000

struct resolver {
	yaml_document_t *document;
	size_t comparisons, line;
	struct error *error;
};

static yaml_node_t *node_at(const struct resolver *resolver, int index)
{
	return yaml_document_get_node(resolver->document, index);
}

static ptrdiff_t count_pairs(const yaml_node_t *map)
{
	return map->data.mapping.pairs.top - map->data.mapping.pairs.start;
}

static const char *text_of(const yaml_node_t *node)
{
	return node->type == YAML_SCALAR_NODE ? (const char *)node->data.scalar.value : "";
}

static yaml_node_pair_t *find_merge_key(struct resolver *resolver, const yaml_node_t *map)
{
	for (ptrdiff_t i = 0; i < count_pairs(map); i++) {
		yaml_node_pair_t *pair = &map->data.mapping.pairs.start[i];
		const yaml_node_t *key = node_at(resolver, pair->key);

		resolver->comparisons++;
		if (!strcmp(text_of(key), "<<") &&
		    key->data.scalar.style == YAML_PLAIN_SCALAR_STYLE) {
			resolver->line = key->start_mark.line;
			return pair;
		}
	}
	return NULL;
}

/* A key that @source repeats is copied twice, so that document.c reports the repeat. */
static int copy_missing(struct resolver *resolver, int index, const yaml_node_t *source)
{
	const yaml_node_t *map = node_at(resolver, index);
	ptrdiff_t had = count_pairs(map);

	for (ptrdiff_t i = 0; i < count_pairs(source); i++) {
		yaml_node_pair_t pair = source->data.mapping.pairs.start[i];
		const char *name = text_of(node_at(resolver, pair.key));
		bool found = false;

		resolver->comparisons += had;
		if (resolver->comparisons > COMPARISONS_MAX)
			return fail(resolver->error, "<< merges too many entries (write fewer)");
		for (ptrdiff_t j = 0; j < had && !found; j++)
			found = !strcmp(
				name,
				text_of(node_at(resolver, map->data.mapping.pairs.start[j].key)));
		if (!found && !yaml_document_append_mapping_pair(resolver->document, index,
								 pair.key, pair.value))
			return fail(resolver->error, "out of memory");
	}
	return 0;
}

/* NOLINTNEXTLINE(misc-no-recursion): CHAIN_MAX bounds it. */
static int resolve_map(struct resolver *resolver, int index, int depth)
{
	yaml_node_t *map = node_at(resolver, index);
	yaml_node_pair_t *pair = find_merge_key(resolver, map);
	int value = pair ? pair->value : 0;
	const int *first = &value, *end = first + 1;
	ptrdiff_t position;

	if (resolver->comparisons > COMPARISONS_MAX)
		return fail(resolver->error, "<< merges too many entries (write fewer)");
	if (!pair)
		return 0;
	if (depth == CHAIN_MAX)
		return fail(resolver->error, "<< merges a map into itself, or over %d deep",
			    CHAIN_MAX);
	position = pair - map->data.mapping.pairs.start;
	if (node_at(resolver, value)->type == YAML_SEQUENCE_NODE) {
		first = node_at(resolver, value)->data.sequence.items.start;
		end = node_at(resolver, value)->data.sequence.items.top;
	}
	for (const int *source = first; source < end; source++) {
		if (node_at(resolver, *source)->type != YAML_MAPPING_NODE)
			return fail(resolver->error,
				    "<< takes a map or a list of maps, as in <<: *defaults");
		if (resolve_map(resolver, *source, depth + 1) ||
		    copy_missing(resolver, index, node_at(resolver, *source)))
			return -1;
	}
	pair = map->data.mapping.pairs.start + position;
	memmove(pair, pair + 1, (--map->data.mapping.pairs.top - pair) * sizeof(*pair));
	if (find_merge_key(resolver, map))
		return fail(resolver->error,
			    "<< is already set (write one, as in <<: [*first, *second])");
	return 0;
}

int merge_keys_resolve(yaml_document_t *document, size_t *line, struct error *error)
{
	struct resolver resolver = { .document = document, .error = error };

	for (int index = 1; node_at(&resolver, index); index++) {
		if (node_at(&resolver, index)->type == YAML_MAPPING_NODE &&
		    resolve_map(&resolver, index, 0)) {
			*line = resolver.line;
			return -1;
		}
	}
	return 0;
}
