// SPDX-License-Identifier: Apache-2.0
/* Reads the YAML config file into a struct config, by the tables of keys. */

#include "base/bytes.h"
#include "base/url.h"
#include "config/load.h"
#include "sink/kind.h"
#include "target/endpoints.h"

#define FILE_MAX MIB
#define DEPTH_MAX 16
#define ITEMS_MAX 256
#define SINKS_MAX 16
#define NO_BREAK_SPACE "\xc2\xa0"

struct document_walk {
	struct config *config;
	struct loading *loading;
	yaml_document_t document;
	bool only_paths;
	size_t line; /* of the last node visited, from 0, for error messages */
};

static yaml_node_t *visit(struct document_walk *walk, int index)
{
	yaml_node_t *node = yaml_document_get_node(&walk->document, index);

	walk->line = node->start_mark.line;
	return node;
}

static const char *scalar(const yaml_node_t *node)
{
	return node->type == YAML_SCALAR_NODE ? (const char *)node->data.scalar.value : NULL;
}

static bool is_null(const yaml_node_t *node)
{
	const char *text = scalar(node);

	return text && node->data.scalar.style == YAML_PLAIN_SCALAR_STYLE &&
	       (!*text || !strcmp(text, "~") || !strcasecmp(text, "null"));
}

static const char *raw_text_of(struct document_walk *walk, const yaml_node_t *node,
			       const char *what)
{
	const char *text = is_null(node) ? "" : scalar(node);

	if (text && (is_null(node) || strlen(text) == node->data.scalar.length))
		return text;
	fail(walk->loading->error, "%s takes one value, %s", what,
	     text ? "with no NUL in it" : "not a list or a map");
	return NULL;
}

static const char *text_of(struct document_walk *walk, const yaml_node_t *node, const char *what)
{
	const char *text = raw_text_of(walk, node, what);

	return text ? variables_expand(walk->loading, text) : NULL;
}

/* Returns the number of entries, or -1 if @node is not of @type. */
static ptrdiff_t count_entries(struct document_walk *walk, const yaml_node_t *node,
			       yaml_node_type_t type, const char *what)
{
	bool list = type == YAML_SEQUENCE_NODE;
	ptrdiff_t count;

	if (is_null(node))
		return 0;
	if (node->type != type)
		return fail(walk->loading->error, "%s takes %s", what,
			    list ? "a list (start each entry with '- ')"
				 : "lines of 'key: value' (mind the blank after the colon)");
	count = list ? node->data.sequence.items.top - node->data.sequence.items.start
		     : node->data.mapping.pairs.top - node->data.mapping.pairs.start;
	if (count > ITEMS_MAX)
		return fail(walk->loading->error, "%s is over the limit of %d entries", what,
			    ITEMS_MAX);
	return count;
}

/* Returns the key of a map's entry, or NULL if it is not a plain word or is repeated. */
static const char *name_at(struct document_walk *walk, const yaml_node_t *map, ptrdiff_t index)
{
	const yaml_node_pair_t *pairs = map->data.mapping.pairs.start;
	const yaml_node_t *key = visit(walk, pairs[index].key);
	const char *name = scalar(key);

	if (!name || strlen(name) != key->data.scalar.length) {
		fail(walk->loading->error, "a key must be a plain word");
		return NULL;
	}
	while (index--) {
		const yaml_node_t *earlier =
			yaml_document_get_node(&walk->document, pairs[index].key);

		if (!strcmp(name, scalar(earlier) ?: "")) {
			fail(walk->loading->error, "%s is already set on line %zu (keep one)", name,
			     earlier->start_mark.line + 1);
			return NULL;
		}
	}
	return name;
}

static const yaml_node_t *value_at(struct document_walk *walk, const yaml_node_t *map,
				   ptrdiff_t index)
{
	return yaml_document_get_node(&walk->document, map->data.mapping.pairs.start[index].value);
}

/* An empty value, as an unset ${NAME:-} gives, leaves the default. */
static int apply_scalar(struct document_walk *walk, const yaml_node_t *node, const struct key *key,
			void *object)
{
	const char *text =
		(key->kind == KEY_TEMPLATE ? raw_text_of : text_of)(walk, node, key->name);

	if (!text)
		return -1;
	if (!*text && key->kind != KEY_VERBATIM && key->kind != KEY_TEMPLATE)
		return 0;
	return schema_set(walk->loading, key, object, key->name, text);
}

static int apply_pairs(struct document_walk *walk, const yaml_node_t *node, const struct key *key,
		       void *object)
{
	ptrdiff_t count = count_entries(walk, node, YAML_MAPPING_NODE, key->name);

	for (ptrdiff_t i = 0; i < count; i++) {
		const char *name = name_at(walk, node, i);
		const char *text = name ? text_of(walk, value_at(walk, node, i), key->name) : NULL;

		if (!text || schema_set_pair(walk->loading, key, object, name, text))
			return -1;
	}
	return count < 0 ? -1 : 0;
}

/*
 * A NULL @keys stands for the keys of every kind of sink. The message cuts @name at a colon, since
 * what follows a colon with no blank after it is a value, and may be secret.
 */
static int refuse_key(struct document_walk *walk, const struct key *keys, const char *name)
{
	struct suggestion nearest = { 0 };

	if (keys)
		schema_suggest(keys, name, &nearest);
	for (size_t i = 0; !keys && sink_kinds[i]; i++)
		schema_suggest(sink_kinds[i]->keys, name, &nearest);
	return fail(walk->loading->error, "unknown key '%.*s' (did you mean '%s'?)",
		    (int)MIN(strcspn(name, ":= "), 64), name, nearest.name);
}

static bool is_sink_key(const char *name)
{
	for (size_t i = 0; sink_kinds[i]; i++) {
		if (schema_find(sink_kinds[i]->keys, name))
			return true;
	}
	return false;
}

/* Leaves *@kind NULL if the sink has no type. The type may stand anywhere among the keys. */
static int find_sink_kind(struct document_walk *walk, const yaml_node_t *node,
			  const struct sink_kind **kind)
{
	ptrdiff_t count = count_entries(walk, node, YAML_MAPPING_NODE, "a sink");
	struct sink_config head = { 0 };

	for (ptrdiff_t i = 0; i < count; i++) {
		const char *name = name_at(walk, node, i);

		if (!name)
			return -1;
		if (!strcmp(name, "type") &&
		    (apply_scalar(walk, value_at(walk, node, i), schema_find(sink_keys, name),
				  &head) ||
		     (head.type && sink_kind_parse(head.type, kind, walk->loading->error))))
			return -1;
	}
	return count < 0 ? -1 : 0;
}

/* Reports a key that belongs to another kind of sink, or that may be a misspelt "type". */
static int check_sink_keys(struct document_walk *walk, const yaml_node_t *node,
			   const struct sink_kind *kind)
{
	for (ptrdiff_t i = 0; i < count_entries(walk, node, YAML_MAPPING_NODE, "a sink"); i++) {
		const char *name = name_at(walk, node, i);
		struct suggestion nearest = { 0 };

		if (!is_sink_key(name))
			return refuse_key(walk, kind ? kind->keys : NULL, name);
		if (!kind || schema_find(kind->keys, name))
			continue;
		schema_suggest(kind->keys, name, &nearest);
		return fail(walk->loading->error,
			    "a sink of type %s has no key '%s' (did you mean '%s'?)", kind->name,
			    name, nearest.name);
	}
	return 0;
}

/* The templates are expanded only now, because ${NAME} may be one of the regex's groups. */
static int finish_rule(struct loading *loading, struct relabel_rule *rule)
{
	struct loading within = *loading;

	if (relabel_prepare(rule, loading->error))
		return -1;
	within.pattern = rule->pattern;
	rule->replacement = variables_expand(&within, rule->replacement);
	if (!rule->replacement || !rule->target_label)
		return rule->replacement ? 0 : -1;
	rule->target_label = variables_expand(&within, rule->target_label);
	return rule->target_label ? 0 : -1;
}

/* NOLINTBEGIN(misc-no-recursion): it goes only as deep as the schema does. */
static int apply_section(struct document_walk *walk, const yaml_node_t *node,
			 const struct key *keys, void *object, const char *what);

static int apply_sink(struct document_walk *walk, const yaml_node_t *node)
{
	const struct sink_kind *kind = NULL;
	char kinds[CHOICES_TEXT_SIZE];
	struct sink_config *sink;
	size_t line = walk->line;

	if (find_sink_kind(walk, node, &kind) || check_sink_keys(walk, node, kind))
		return -1;
	walk->line = line;
	if (!kind)
		return fail(walk->loading->error, "a sink needs a type: %s",
			    sink_kinds_list(kinds));
	if (walk->config->sinks.len == SINKS_MAX)
		return fail(walk->loading->error, "sinks is over the limit of %d", SINKS_MAX);
	sink = sink_config_new(kind, walk->loading->arena);
	vec_push(&walk->config->sinks, sink);
	return apply_section(walk, node, kind->keys, sink, "a sink");
}

static int apply_rule(struct document_walk *walk, const yaml_node_t *node)
{
	relabel_rules *rules = &walk->config->targeting.rules;
	size_t line = walk->line;

	vec_push(rules, { .line = line + 1 });
	if (apply_section(walk, node, rule_keys, &rules->at[rules->len - 1], "a rule"))
		return -1;
	walk->line = line;
	return finish_rule(walk->loading, &rules->at[rules->len - 1]);
}

static int apply_endpoint(struct document_walk *walk, const yaml_node_t *node)
{
	struct targeting *targeting = &walk->config->targeting;
	struct endpoint *endpoint;
	size_t line = walk->line;

	vec_push(&targeting->endpoints, { 0 });
	endpoint = &targeting->endpoints.at[targeting->endpoints.len - 1];
	if (apply_section(walk, node, endpoint_keys, endpoint, "an endpoint"))
		return -1;
	walk->line = line;
	return endpoint_check(endpoint, walk->loading->error)
		       ?: url_check_endpoint(endpoint->url, walk->loading->error);
}

static int apply_list(struct document_walk *walk, const yaml_node_t *node, const struct key *key,
		      void *object)
{
	ptrdiff_t count = count_entries(walk, node, YAML_SEQUENCE_NODE, key->name);

	for (ptrdiff_t i = 0; i < count; i++) {
		const yaml_node_t *item = visit(walk, node->data.sequence.items.start[i]);

		if (key->kind == KEY_SINKS	 ? apply_sink(walk, item)
		    : key->kind == KEY_RULES	 ? apply_rule(walk, item)
		    : key->kind == KEY_ENDPOINTS ? apply_endpoint(walk, item)
						 : apply_scalar(walk, item, key, object))
			return -1;
	}
	return count < 0 ? -1 : 0;
}

static int apply_value(struct document_walk *walk, const yaml_node_t *node, const struct key *key,
		       void *object)
{
	if (walk->only_paths && key->kind != KEY_PATH)
		return 0;
	switch (key->kind) {
	case KEY_LABELS:
	case KEY_HEADERS:
	case KEY_HEADER_FILES:
		return apply_pairs(walk, node, key, object);
	case KEY_SECTION:
		return apply_section(walk, node, key->keys, (char *)object + key->offset,
				     key->name);
	case KEY_PATHS:
	case KEY_TEXTS:
	case KEY_SINKS:
	case KEY_RULES:
	case KEY_ENDPOINTS:
		return apply_list(walk, node, key, object);
	case KEY_URLS:
	case KEY_TYPES:
	case KEY_CPUS:
		return (scalar(node) ? apply_scalar : apply_list)(walk, node, key, object);
	default:
		return apply_scalar(walk, node, key, object);
	}
}

static int apply_section(struct document_walk *walk, const yaml_node_t *node,
			 const struct key *keys, void *object, const char *what)
{
	ptrdiff_t count = count_entries(walk, node, YAML_MAPPING_NODE, what);

	for (ptrdiff_t i = 0; i < count; i++) {
		const char *name = name_at(walk, node, i);
		const struct key *key = name ? schema_find(keys, name) : NULL;

		if (!name)
			return -1;
		/* As in a Compose file, x- keys only hold anchors for use elsewhere. */
		if (keys == config_keys && starts_with(name, "x-"))
			continue;
		if (!key)
			return refuse_key(walk, keys, name);
		if (apply_value(walk, value_at(walk, node, i), key, object))
			return -1;
	}
	return count < 0 ? -1 : 0;
}
/* NOLINTEND(misc-no-recursion) */

/* libyaml's errors speak of grammar, so look for a pasting mistake in @line or the one before. */
static const char *remedy_for(const byte_vec *bytes, size_t line)
{
	const char *text = (const char *)bytes->at, *end = text;

	for (size_t i = 0; i <= line && *end; i++) {
		if (i < line)
			text = end;
		end = strchrnul(end, '\n');
		end += *end == '\n';
	}
	if (memmem(text, end - text, NO_BREAK_SPACE, strlen(NO_BREAK_SPACE)))
		return "this line or the one before has a no-break space; type a plain blank in its place";
	if (memmem(text, end - text, "```", strlen("```")))
		return "remove the code fence, ```";
	return "indent with blanks, and quote a value that has punctuation";
}

static int explain(struct document_walk *walk, const yaml_parser_t *parser, const byte_vec *bytes)
{
	walk->line = parser->problem_mark.line;
	for (size_t i = 0; parser->error == YAML_READER_ERROR && i < parser->problem_offset; i++)
		walk->line += bytes->at[i] == '\n';
	return fail(walk->loading->error, "%s%s%s (%s)", parser->problem ?: "bad YAML",
		    parser->context ? " " : "", parser->context ?: "",
		    parser->error == YAML_READER_ERROR ? "save the file as UTF-8 text"
						       : remedy_for(bytes, walk->line));
}

/* Refuses valid YAML that does not mean what it seems to. No value is shown: it may be secret. */
static int check_scalar(const yaml_event_t *event, struct error *error)
{
	static const char *const invisible[] = { NO_BREAK_SPACE, "\u200b", "\u202f", "\u3000" };
	static const char *const curly_quotes[] = { "\u2018", "\u2019", "\u201c", "\u201d",
						    "\u201e" };
	const char *text = (const char *)event->data.scalar.value;
	const char *tag = (const char *)event->data.scalar.tag;

	if (tag && *tag == '!')
		return fail(
			error,
			"a value starts with !, which makes a YAML tag (quote it; for a variable, write ${NAME})");
	if (event->data.scalar.style != YAML_PLAIN_SCALAR_STYLE)
		return 0;
	if (event->data.scalar.anchor && !*text)
		return fail(error, "a value starts with &, which makes a YAML anchor (quote it)");
	for (size_t i = 0; i < ARRAY_SIZE(invisible); i++) {
		if (starts_with(text, invisible[i]) || ends_with(text, invisible[i]))
			return fail(
				error,
				"a key or a value has a no-break or other special space at one end (type it again)");
	}
	for (size_t i = 0; i < ARRAY_SIZE(curly_quotes); i++) {
		if (starts_with(text, curly_quotes[i]))
			return fail(
				error,
				"a value starts with a curly quote, which would be part of it (use straight quotes)");
	}
	return 0;
}

/* libyaml's time grows with the square of the nesting depth, so a first pass limits the depth. */
static int check_shape(struct document_walk *walk, const byte_vec *bytes)
{
	int depth = 0, documents = 0, result = 0;
	yaml_parser_t parser;
	yaml_event_t event;

	yaml_parser_initialize(&parser);
	yaml_parser_set_input_string(&parser, bytes->at, bytes->len);
	while (!result && !parser.stream_end_produced) {
		if (!yaml_parser_parse(&parser, &event)) {
			result = explain(walk, &parser, bytes);
			break;
		}
		walk->line = event.start_mark.line;
		depth += event.type == YAML_SEQUENCE_START_EVENT ||
			 event.type == YAML_MAPPING_START_EVENT;
		depth -= event.type == YAML_SEQUENCE_END_EVENT ||
			 event.type == YAML_MAPPING_END_EVENT;
		documents += event.type == YAML_DOCUMENT_START_EVENT;
		if (depth > DEPTH_MAX)
			result = fail(walk->loading->error, "it nests over %d deep", DEPTH_MAX);
		else if (documents > 1 && depth)
			result = fail(
				walk->loading->error,
				"a second document would be ignored (remove the --- before it)");
		else if (event.type == YAML_SCALAR_EVENT)
			result = check_scalar(&event, walk->loading->error);
		yaml_event_delete(&event);
	}
	yaml_parser_delete(&parser);
	return result;
}

/* YAML refuses a tab on a line that is otherwise empty, and nobody can see one there. */
static void drop_trailing_blanks(byte_vec *bytes)
{
	size_t kept = 0;

	for (size_t i = 0; i <= bytes->len; i++) {
		uint8_t byte = i < bytes->len ? bytes->at[i] : '\n';

		while ((byte == '\n' || byte == '\r') && kept &&
		       (bytes->at[kept - 1] == ' ' || bytes->at[kept - 1] == '\t'))
			kept--;
		bytes->at[kept++] = byte;
	}
	bytes->len = kept - 1;
	bytes->at[bytes->len] = '\0';
}

static int apply_bytes(struct document_walk *walk, const byte_vec *bytes)
{
	yaml_parser_t parser;
	int result = 0;

	yaml_parser_initialize(&parser);
	yaml_parser_set_input_string(&parser, bytes->at, bytes->len);
	if (!yaml_parser_load(&parser, &walk->document))
		result = explain(walk, &parser, bytes);
	else if (merge_keys_resolve(&walk->document, &walk->line, walk->loading->error))
		result = -1;
	else if (yaml_document_get_root_node(&walk->document))
		result = apply_section(walk, visit(walk, 1), config_keys, walk->config, "the file");
	yaml_document_delete(&walk->document);
	yaml_parser_delete(&parser);
	return result;
}

int document_apply(struct config *config, bool only_paths, struct error *error)
{
	const char *path = config->path, *slash = strrchr(path, '/');
	char *directory = slash ? xasprintf("%.*s", (int)(slash - path), path) : NULL;
	struct error cause;
	struct loading file = { &config->arena, directory, &cause, NULL };
	struct document_walk walk = { .config = config,
				      .loading = &file,
				      .only_paths = only_paths };
	byte_vec bytes = { 0 };
	int result = 0;

	if (bytes_read(&bytes, path, FILE_MAX, &cause)) {
		result = fail(error, "cannot read the config %s: %s", path, cause.text);
	} else {
		drop_trailing_blanks(&bytes);
		if (check_shape(&walk, &bytes) || apply_bytes(&walk, &bytes))
			result = fail(error, "%s, line %zu: %s", path, walk.line + 1, cause.text);
	}
	vec_free(&bytes);
	free(directory);
	return result;
}
