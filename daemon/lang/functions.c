// SPDX-License-Identifier: Apache-2.0
#include "lang/functions.h"

#include "pprof/profile.h"

#define SIZE_MAX_MIB 64
#define KEEP_NS (8ULL << PYROPROF_SEEN_NS_BITS) /* longer than a sample can be deferred */

struct runtime_function {
	struct file_version version;
	struct script script;
	const struct runtime *runtime;
	struct line_table table;
	char *callee; /* see struct function_text */
	int32_t last_position, last_line; /* caches line_at(); callers rarely move */
	bool is_jit; /* its names are inside @key, and not allocated */
	size_t size, key_size;
	uint64_t key[];
};

struct function_items {
	uint64_t key;
	bool is_verified, singleton;
	uint32_t kind;
	struct item name, file, class;
	struct line_table table;
	struct call_site call;
};

static char *decode(struct item text, uint16_t tag)
{
	return runtime_decode(text.bytes, text.tag - tag);
}

static void describe(struct runtime_function *function, const struct function_items *from)
{
	const struct runtime *runtime = function->runtime;
	struct function_text text = {
		.name = decode(from->name, TAG_NAME),
		.file = decode(from->file, TAG_FILE),
		.class = decode(from->class, TAG_CLASS),
		.singleton = from->singleton,
		.kind = from->kind,
		.table = from->table,
		.call = from->call,
	};

	if (runtime->interpreter->rename)
		runtime->interpreter->rename(&text);
	if (!*text.name)
		text_replace(&text.name, PROFILE_FRAME_UNKNOWN);
	free(text.class);
	function->script = (struct script){ text.name, text.file, text.table.first_line };
	function->callee = text.callee;
}

static struct runtime_function *unknown_of(struct functions *functions,
					   const struct runtime *runtime)
{
	struct runtime_function *function;
	struct binary *language;

	vec_for_each(known, &functions->unknown) {
		if ((*known)->runtime == runtime)
			return *known;
	}
	language = xzalloc(sizeof(*language) + strlen(runtime->file) + 1);
	language->kind = BINARY_SCRIPT;
	memcpy(language->path, runtime->file, strlen(runtime->file) + 1);
	function = xzalloc(sizeof(*function));
	function->version =
		(struct file_version){ .binary = language, .script = &function->script };
	function->script = (struct script){ PROFILE_FRAME_UNKNOWN, "", 0 };
	function->runtime = runtime;
	vec_push(&functions->unknown, function);
	return function;
}

static struct reader copy_bytes(struct reader bytes)
{
	return reader_of(bytes.left ? xduplicate(bytes.at, bytes.left) : NULL, bytes.left);
}

static void set_table(struct functions *functions, struct runtime_function *function,
		      const struct line_table *table)
{
	free((void *)function->table.lines.at);
	free((void *)function->table.index.at);
	function->table = *table;
	function->table.lines = copy_bytes(table->lines);
	function->table.index = copy_bytes(table->index);
	function->last_line = 0;
	functions->size -= function->size;
	function->size = sizeof(*function) + strlen(function->script.name) +
			 strlen(function->script.file) + strlen(function->callee ?: "") +
			 table->lines.left + table->index.left;
	functions->size += function->size;
}

/* Returns a new function that still has the placeholder's name, or NULL if the table is full. */
static struct runtime_function *add(struct functions *functions, const struct runtime *runtime,
				    const void *key, size_t key_size)
{
	struct runtime_function *function;

	if (functions->size >= SIZE_MAX_MIB * MIB)
		return NULL;
	function = xzalloc(sizeof(*function) + key_size);
	*function = *unknown_of(functions, runtime);
	function->version.script = &function->script;
	function->key_size = key_size;
	table_put(&functions->by_key, memcpy(function->key, key, key_size), key_size, function);
	return function;
}

static void learn(struct functions *functions, const struct runtime *runtime,
		  const struct function_items *from)
{
	struct runtime_function *function =
		table_get(&functions->by_key, &from->key, sizeof(from->key));

	if (!function) {
		function = add(functions, runtime, &from->key, sizeof(from->key));
		if (!function)
			return;
		describe(function, from);
	}
	/* An earlier walk may have been cut off before the line table, so take a later one. */
	if (!function->size || (from->table.lines.left && functions->size < SIZE_MAX_MIB * MIB))
		set_table(functions, function, &from->table);
	function->version.used_at = now_ns();
}

static void take_item(struct function_items *parsed, struct item item)
{
	if (item.tag >= TAG_NAME && item.tag < TAG_FILE)
		parsed->name = item;
	else if (item.tag >= TAG_FILE && item.tag < TAG_CLASS)
		parsed->file = item;
	else if (item.tag == TAG_CLASS)
		parsed->class = item;
	else if (item.tag == TAG_KIND)
		parsed->kind = item.value;
	else if (item.tag == TAG_FIRST_LINE)
		parsed->table.first_line = (int32_t)item.value;
	else if (item.tag == PYROPROF_ITEM_KEY)
		parsed->key = reader_u64(&item.bytes);
	else if (item.tag == TAG_LINES)
		parsed->table.lines = item.bytes;
	else if (item.tag == TAG_LINE_INDEX)
		parsed->table.index = item.bytes;
	else if (item.tag == TAG_CALL_CODE)
		parsed->call.code = item.bytes;
	else if (item.tag == TAG_CALL_POSITION)
		parsed->call.position = item.value;
	else if (item.tag == TAG_CALL_NAMES)
		parsed->call.names = item.bytes;
	parsed->is_verified |= item.tag == TAG_VALIDATED;
	parsed->singleton |= item.tag == TAG_SINGLETON;
}

void functions_learn(struct functions *functions, const struct walker_result *walked)
{
	const struct runtime_info *info = &walked->version->tables->info.runtime;
	const struct function_items none = { .table.version = info->version };
	const struct runtime *runtime = runtime_of(info->language);
	struct function_items parsed = none;
	struct reader items = walked->items;
	struct item item;

	for (bool more = runtime && runtime->interpreter; more;) {
		more = items_next(&items, &item);
		if (more && item.tag != TAG_FRAME) {
			take_item(&parsed, item);
			continue;
		}
		if (parsed.is_verified && (parsed.kind || (parsed.name.tag && parsed.file.tag)))
			learn(functions, runtime, &parsed);
		parsed = none;
	}
}

bool frame_is_unknown_function(const struct frame *frame)
{
	return frame->version->script &&
	       !((const struct runtime_function *)frame->version)->key_size;
}

const struct runtime *frame_jit_runtime(const struct frame *frame)
{
	const struct runtime_function *function = (const struct runtime_function *)frame->version;

	return frame->version->script && function->is_jit ? function->runtime : NULL;
}

struct frame functions_unknown(struct functions *functions, const struct runtime *runtime)
{
	return (struct frame){ &unknown_of(functions, runtime)->version, 0 };
}

struct frame functions_jit_frame(struct functions *functions, const struct method *method,
				 uint64_t line)
{
	struct runtime_function *function = table_get(&functions->by_key, method, method->size);
	const char *text;

	if (!function) {
		function = add(functions, method->runtime, method, method->size);
		if (!function)
			return functions_unknown(functions, method->runtime);
		function->is_jit = true;
		text = (char *)function->key + sizeof(*method);
		function->script =
			(struct script){ text, text + strlen(text) + 1, method->first_line };
		function->size = sizeof(*function) + method->size;
		functions->size += function->size;
	}
	function->version.used_at = now_ns();
	return (struct frame){ &function->version, line };
}

struct frame functions_frame(struct functions *functions, const struct runtime *runtime,
			     uint64_t key, int32_t position)
{
	struct runtime_function *function = table_get(&functions->by_key, &key, sizeof(key));

	if (!function)
		return functions_unknown(functions, runtime);
	if (!function->runtime->interpreter->line_at)
		return (struct frame){ &function->version, MAX(position, 0) };
	if (!function->last_line || position != function->last_position) {
		size_t cost = function->table.lines.left;

		if (!cost || cost > functions->scan_budget)
			return (struct frame){ &function->version, 0 };
		functions->scan_budget -= cost;
		function->last_line =
			function->runtime->interpreter->line_at(&function->table, position);
		function->last_position = position;
	}
	return (struct frame){ &function->version, MAX(function->last_line, 0) };
}

void functions_name_callee(struct functions *functions, struct frame *callee,
			   const struct frame *caller)
{
	const struct runtime_function *unnamed = (const struct runtime_function *)callee->version;
	const struct runtime_function *site = (const struct runtime_function *)caller->version;
	struct runtime_function *named;
	uint64_t keys[2];

	if (!site->callee || !unnamed->key_size)
		return;
	keys[0] = unnamed->key[0];
	keys[1] = site->key[0];
	named = table_get(&functions->by_key, keys, sizeof(keys));
	if (!named) {
		named = add(functions, unnamed->runtime, keys, sizeof(keys));
		if (!named)
			return;
		named->script = (struct script){ xasprintf("%s", site->callee),
						 xasprintf("%s", unnamed->script.file),
						 unnamed->script.first_line };
		set_table(functions, named, &(struct line_table){ 0 });
	}
	named->version.used_at = MAX(named->version.used_at, site->version.used_at);
	callee->version = &named->version;
}

void functions_sweep(struct functions *functions, uint64_t now)
{
	struct table kept = { 0 };
	struct runtime_function *function;

	table_for_each(function, &functions->by_key) {
		if (function->version.used_at + KEEP_NS > now) {
			table_put(&kept, function->key, function->key_size, function);
			continue;
		}
		functions->size -= function->size;
		free((void *)function->table.lines.at);
		free((void *)function->table.index.at);
		free(function->callee);
		if (!function->is_jit) {
			free((void *)function->script.name);
			free((void *)function->script.file);
		}
		free(function);
	}
	table_free(&functions->by_key);
	functions->by_key = kept;
	if (now != UINT64_MAX)
		return;
	vec_for_each(unknown, &functions->unknown) {
		free((*unknown)->version.binary);
		free(*unknown);
	}
	vec_free(&functions->unknown);
}
