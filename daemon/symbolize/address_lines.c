// SPDX-License-Identifier: Apache-2.0
#include "symbolize/address_lines.h"

#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#define MAX_INLINED 256
#define MAX_GO_INLINED 64

/* Even one address may inflate all the DWARF, so the next read waits this many times as long. */
#define PAUSE_FOR_MOST 20 /* if most of the addresses are new */
#define PAUSE_FOR_FEW 1000
#define PAUSE_FOR_FEW_IF_QUICK 3000 /* but no more than QUICK_PAUSE_MAX_NS */
#define QUICK_PAUSE_MAX_NS (60 * NS_PER_SEC)
#define LONGEST_TOOK_NS (15 * NS_PER_SEC)

struct lines_query {
	struct file_tables *tables;
	const address_list *addresses;
	bool with_dwarf, answered;
	bool permanent; /* the file is to blame, so another try would fail too */
	struct error problem;
};

const char *symbol_of(const struct file_tables *tables, uint64_t address, uint64_t *start)
{
	const char *own = tables_function(tables, address, start), *fetched;
	uint64_t fetched_start;

	if (!tables->fetched || (own && *own))
		return own;
	fetched = tables_function(tables->fetched, address, &fetched_start);
	if (!fetched || !*fetched)
		return own;
	*start = fetched_start;
	return fetched;
}

static const char *symbol_at(const struct file_tables *tables, uint64_t address)
{
	uint64_t start;

	return symbol_of(tables, address, &start) ?: "";
}

static bool is_mangled(const char *name)
{
	return starts_with(name, "_Z") || starts_with(name, "_R");
}

static int compare_addresses(const void *a, const void *b)
{
	return compare_u64(*(const uint64_t *)a, *(const uint64_t *)b);
}

static const struct address_lines *demangled(const struct file_tables *tables, const char *symbol)
{
	return table_get(&tables->demangled, &(uint64_t){ (uintptr_t)symbol }, sizeof(uint64_t));
}

const struct address_lines *address_lines_of(const struct file_tables *tables, uint64_t address)
{
	const struct address_lines *entry = table_get(&tables->lines, &address, sizeof(address));

	return entry || !tables->demangled.count ? entry
						 : demangled(tables, symbol_at(tables, address));
}

static bool has_lines(const struct file_tables *tables, uint64_t address)
{
	return table_get(&tables->lines, &address, sizeof(address));
}

/* Without DWARF, one address stands for its whole function. */
static void keep_uncached(const struct file_tables *tables, address_list *addresses,
			  bool with_dwarf)
{
	const char *last = NULL;
	size_t kept = 0;

	vec_for_each(address, addresses) {
		if (has_lines(tables, *address))
			continue;
		if (!with_dwarf) {
			const char *symbol = symbol_at(tables, *address);

			if (symbol == last || !is_mangled(symbol) || demangled(tables, symbol))
				continue;
			last = symbol;
		}
		addresses->at[kept++] = *address;
	}
	addresses->len = kept;
	vec_sort(addresses, compare_addresses);
}

static int write_query(const struct lines_query *query, struct error *error)
{
	int fd = scratch_open(error);
	FILE *out = fd < 0 ? NULL : fdopen(dup(fd), "w");

	vec_for_each(address, query->addresses) {
		if (out) {
			fwrite(address, sizeof(*address), 1, out);
			fprintf(out, "%s%c", symbol_at(query->tables, *address), 0);
		}
	}
	if (fd >= 0 && (!out || fclose(out))) {
		fail(error,
		     "cannot write a scratch file: %m (free space in /var/tmp, or set TMPDIR)");
		close_fd(&fd);
	}
	return fd;
}

/* Thousands of addresses share a few names and files. */
static const char *read_text(struct file_tables *tables, struct reader *answer)
{
	const char *text = reader_string(answer);
	size_t size = strlen(text) + 1;
	char *kept = table_get(&tables->texts, text, size);

	if (!kept) {
		kept = arena_copy(&tables->names, text, size);
		table_put(&tables->texts, kept, size, kept);
	}
	return kept;
}

static struct address_lines *lines_new(struct file_tables *tables, uint64_t key, uint32_t count)
{
	struct address_lines *entry =
		arena_alloc(&tables->names, sizeof(*entry) + count * sizeof(*entry->lines));

	*entry = (struct address_lines){ .key = key, .count = count };
	return entry;
}

static void read_lines(const struct lines_query *query, uint64_t address, struct reader *answer)
{
	struct file_tables *tables = query->tables;
	uint32_t count = reader_u32(answer);
	struct address_lines *entry;

	answer->failed |= !count || count > MAX_INLINED;
	if (answer->failed)
		return;
	entry = lines_new(
		tables, query->with_dwarf ? address : (uintptr_t)symbol_at(tables, address), count);
	for (struct profile_line *line = entry->lines; count--; line++) {
		line->line = reader_u32(answer);
		line->start_line = reader_u32(answer);
		line->name = read_text(tables, answer);
		line->system_name = read_text(tables, answer);
		line->file = read_text(tables, answer);
	}
	if (!answer->failed)
		table_put(query->with_dwarf ? &tables->lines : &tables->demangled, &entry->key,
			  sizeof(entry->key), entry);
}

static void on_reply(void *context, const struct helper_reply *reply, int fd)
{
	struct lines_query *query = context;
	size_t size = 0;
	void *bytes = fd < 0 ? NULL : map_file(fd, &size);
	struct reader answer = reader_of(bytes, size);

	query->problem = reply->problem;
	query->permanent = reply->outcome == OUTCOME_FAILED;
	query->answered = bytes || reply->outcome == OUTCOME_GONE;
	if (query->with_dwarf)
		query->tables->dwarf_gone = reply->outcome == OUTCOME_GONE;
	if (!bytes)
		return;
	vec_for_each(address, query->addresses)
		read_lines(query, *address, &answer);
	munmap(bytes, size);
}

static bool ask(struct pool *pool, const struct interval_mapping *mapping, address_list *addresses,
		bool with_dwarf)
{
	struct lines_query query = { .tables = mapping->tables,
				     .addresses = addresses,
				     .with_dwarf = with_dwarf };
	struct helper_request request = {
		.type = JOB_SYMBOLIZE,
		.locator = mapping->locator,
		.signature = mapping->signature,
		.debug_id = mapping->tables->info.debug_id,
		.with_dwarf = with_dwarf,
	};
	int fd;

	keep_uncached(mapping->tables, addresses, with_dwarf);
	if (!addresses->len)
		return true;
	snprintf(request.path, sizeof(request.path), "%s", mapping->path);
	fd = write_query(&query, &query.problem);
	tables_page_out(mapping->tables);
	if (fd >= 0)
		pool_submit(pool, &request, fd, on_reply, &query);
	while (pool_busy(pool))
		pool_run(pool, 100);
	if (with_dwarf)
		mapping->tables->dwarf_failed = query.permanent;
	if (!query.answered)
		log_warning("cannot %s %s: %s",
			    with_dwarf ? "give source lines for" : "demangle the names in",
			    mapping->path, query.problem.text);
	else if (*query.problem.text && !mapping->tables->dwarf_warned)
		log_warning("cannot give all inlined calls for %s: %s", mapping->path,
			    query.problem.text);
	mapping->tables->dwarf_warned |= query.answered && *query.problem.text;
	return query.answered;
}

static void on_loaded(void *context, const struct helper_reply *reply, int fd)
{
	struct interval_mapping *mapping = context;

	mapping->tables = fd < 0 ? NULL : tables_open(fd);
	mapping->signature = reply->signature;
	if (!mapping->tables)
		log_warning("cannot use %s: %s", mapping->path, reply->problem.text);
}

void load_debug_file(struct pool *pool, struct interval_mapping *mapping)
{
	struct helper_request request = { .type = JOB_LOAD };
	struct stat status = { 0 };

	stat(mapping->path, &status);
	mapping->locator.id = (struct file_id){ .inode = status.st_ino,
						.major = major(status.st_dev),
						.minor = minor(status.st_dev) };
	request.locator = mapping->locator;
	snprintf(request.path, sizeof(request.path), "%s", mapping->path);
	pool_submit(pool, &request, -1, on_loaded, mapping);
	while (pool_busy(pool))
		pool_run(pool, 100);
}

/* Even a stripped Go program has its pclntab. The cached strings point into the mapped tables. */
static bool add_go_lines(struct file_tables *tables, uint64_t address)
{
	struct go_line lines[MAX_GO_INLINED];
	size_t count = pclntab_lines(&tables->go, address, lines, ARRAY_SIZE(lines));
	struct address_lines *entry;

	if (!count)
		return false;
	entry = lines_new(tables, address, count);
	for (size_t i = 0; i < count; i++)
		entry->lines[i] = (struct profile_line){ .name = lines[i].name,
							 .system_name = lines[i].name,
							 .file = lines[i].file,
							 .line = lines[i].line,
							 .start_line = lines[i].start_line };
	table_put(&tables->lines, &entry->key, sizeof(entry->key), entry);
	return true;
}

/* Caches the lines of those of @addresses that are in Go code, and takes them off the list. */
static void find_go_lines(struct file_tables *tables, address_list *addresses)
{
	size_t kept = 0;

	vec_for_each(address, addresses) {
		if (!has_lines(tables, *address) && !add_go_lines(tables, *address))
			addresses->at[kept++] = *address;
	}
	addresses->len = kept;
}

static bool dwarf_is_due(const struct file_tables *tables, const address_list *addresses)
{
	uint64_t took = tables->dwarf_took;
	uint64_t pause =
		MAX(took * PAUSE_FOR_FEW, MIN(took * PAUSE_FOR_FEW_IF_QUICK, QUICK_PAUSE_MAX_NS));
	size_t fresh = 0;

	vec_for_each(address, addresses)
		fresh += !has_lines(tables, *address);
	if (2 * fresh > addresses->len)
		pause = took * PAUSE_FOR_MOST;
	return fresh && now_ns() - tables->dwarf_read_at >= pause;
}

void address_lines_find(struct pool *pool, const struct interval_mapping *mapping,
			address_list *addresses, enum lines_wanted lines)
{
	struct file_tables *tables = mapping->tables;

	if (lines != LINES_NONE && go_lines_known(tables))
		find_go_lines(tables, addresses);
	if (lines != LINES_NONE && tables->info.has_dwarf && !tables->dwarf_failed &&
	    (lines == LINES_NOW || dwarf_is_due(tables, addresses))) {
		uint64_t took_before = tables->dwarf_took;
		bool answered;

		tables->dwarf_read_at = now_ns();
		answered = ask(pool, mapping, addresses, true);
		tables->dwarf_took = now_ns() - tables->dwarf_read_at;
		/* The pause is a multiple of dwarf_took, so each failure in a row doubles it. */
		if (!answered)
			tables->dwarf_took =
				MAX(tables->dwarf_took, MIN(2 * took_before, LONGEST_TOOK_NS));
		if (answered && !tables->dwarf_gone)
			return;
	}
	ask(pool, mapping, addresses, false);
}
