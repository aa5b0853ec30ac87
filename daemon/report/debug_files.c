// SPDX-License-Identifier: Apache-2.0
#include "report/debug_files.h"

#include <fcntl.h>
#include <fts.h>
#include <stdio.h>
#include <unistd.h>

#include "helper/locate.h"
#include "pprof/import.h"
#include "sandbox/elf/elf_file.h"

#define RANK_WITH_LINES 2

struct debug_file {
	struct debug_id debug_id;
	int rank; /* among files with one build id, source lines beat symbols alone */
	bool tried;
	struct interval_mapping file;
};

/* Only *.debug.* files are decompressed: any other is likely to be a large archive. */
static Elf *open_elf(int fd, const char *path)
{
	static const char *const packings[] = { DEBUG_FILE_PACKINGS };
	const char *ending = strstr(basename(path), ".debug.");
	struct error ignored;

	for (size_t i = 0; ending && i < ARRAY_SIZE(packings); i++) {
		if (!strcmp(ending + strlen(".debug"), packings[i]))
			return elf_file_unpack(fd, &ignored);
	}
	return elf_begin(fd, ELF_C_READ, NULL);
}

/* Adds a DWARF package, or a directory with .dwo or dwz files, to the helpers' search paths. */
static void add_search_path(struct debug_files *files, Elf *elf, const char *path,
			    bool has_build_id)
{
	bool is_package = elf_file_section(elf, ".debug_cu_index") && ends_with(path, ".dwp");
	const char *name = basename(path);
	size_t length = is_package ? strlen(path) : (size_t)(name - path), segments = 0;
	char *location;

	elf_getphdrnum(elf, &segments);
	if (segments || (!has_build_id && !elf_file_section(elf, ".debug_info.dwo") &&
			 !elf_file_section(elf, ".debug_sup")))
		return;
	location = xasprintf("%.*s%s", (int)length, path, is_package ? "" : ".");
	vec_for_each(known, &files->search_paths) {
		if (!strcmp(*known, location)) {
			free(location);
			return;
		}
	}
	vec_push(&files->search_paths, arena_adopt(&files->arena, location));
}

static void keep(struct debug_files *files, const struct debug_file *file)
{
	struct debug_file *kept = arena_copy(&files->arena, file, sizeof(*file));

	table_put(&files->by_build_id, kept->debug_id.build_id, strlen(kept->debug_id.build_id),
		  kept);
}

static void consider(struct debug_files *files, const char *path)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	Elf *elf = fd < 0 ? NULL : open_elf(fd, path);
	struct debug_file found = { 0 }, *known;
	const char *id = found.debug_id.build_id;

	if (fd < 0)
		log_warning("cannot open %s: %m", path);
	if (elf_kind(elf) == ELF_K_ELF) {
		elf_file_identify(elf, &found.debug_id);
		found.rank = RANK_WITH_LINES * !!elf_file_section(elf, ".debug_info") +
			     !!elf_file_section(elf, ".symtab");
		add_search_path(files, elf, path, *id);
	}
	elf_end(elf);
	close_fd(&fd);
	known = table_get(&files->by_build_id, id, strlen(id));
	if (!*id || found.rank <= (known ? known->rank : 0))
		return;
	found.file.path = arena_adopt(&files->arena, realpath(path, NULL) ?: xasprintf("%s", path));
	keep(files, &found);
}

int debug_files_add(struct debug_files *files, const char *path, struct error *error)
{
	FTS *walk = access(path, R_OK) ? NULL
				       : fts_open((char *[]){ (char *)path, NULL },
						  FTS_LOGICAL | FTS_NOCHDIR, NULL);
	const FTSENT *entry;

	if (!walk)
		return fail(error, "cannot read %s: %m (check the path and its permissions)", path);
	elf_version(EV_CURRENT);
	while ((entry = fts_read(walk))) {
		if (entry->fts_info == FTS_F)
			consider(files, entry->fts_path);
	}
	fts_close(walk);
	return 0;
}

static const struct interval_mapping *load(struct debug_files *files, const char *build_id)
{
	struct debug_file *file = table_get(&files->by_build_id, build_id, strlen(build_id));

	if (file && !file->tried) {
		file->tried = true;
		files->pool = files->pool ?: pool_new(&files->search_paths);
		load_debug_file(files->pool, &file->file);
	}
	return file && file->file.tables ? &file->file : NULL;
}

/* Our profiles hold ELF virtual addresses. Other profilers' hold those of a process. */
static uint64_t file_address(const struct file_tables *tables, const Pprof__Mapping *mapping,
			     uint64_t address)
{
	uint64_t offset = address - mapping->memory_start + mapping->file_offset;
	const struct segment *segment = tables_segment(tables, offset);

	for (size_t i = 0; i < tables->info.segment_count; i++) {
		if (tables->info.segments[i].address == mapping->memory_start)
			return address;
	}
	return segment ? segment_address(segment, offset) : 0;
}

static bool is_unnamed(const Pprof__Profile *message, const Pprof__Location *location)
{
	const Pprof__Line *line = location->n_line ? location->line[location->n_line - 1] : NULL;

	return !line ||
	       strstr(message->string_table[message->function[line->function_id - 1]->name], "+0x");
}

/* Returns true, having replaced @location, if the debug file adds a name or a line to it. */
static bool symbolize_location(struct debug_files *files, struct import *import,
			       const struct file_tables *tables, const Pprof__Location *location)
{
	const Pprof__Mapping *mapping = import->from->mapping[location->mapping_id - 1];
	uint64_t address = file_address(tables, mapping, location->address), start;
	const struct address_lines *known = address_lines_of(tables, address);
	const char *symbol = tables_function(tables, address, &start) ?: "";
	const struct profile_line bare = { .name = symbol, .system_name = symbol };
	const struct profile_line *lines = known ? known->lines : &bare;
	bool unnamed = is_unnamed(import->from, location);

	import->lines.len = 0;
	for (size_t i = 0; i < (known ? known->count : 1); i++) {
		if (*lines[i].name)
			vec_push(&import->lines, lines[i]);
	}
	if (!import->lines.len || (!unnamed && (location->line[0]->line || !lines[0].line)))
		return false;
	files->named += unnamed;
	import->location_ids[location->id] =
		profile_add_location(import->to, import_mapping(import, mapping->id),
				     location->address, import->lines.at, import->lines.len);
	return true;
}

static void note_missing(struct debug_files *files, const char *path, const char *build_id)
{
	size_t length = strlen(build_id);
	struct missing_file *missing;

	if (!length || table_get(&files->missing, build_id, length))
		return;
	missing = arena_alloc(&files->arena, sizeof(*missing) + length + 1);
	missing->path = arena_text(&files->arena, path);
	memcpy(missing->build_id, build_id, length + 1);
	table_put(&files->missing, missing->build_id, length, missing);
}

static bool symbolize_mapping(struct debug_files *files, struct import *import,
			      const Pprof__Mapping *mapping)
{
	const Pprof__Profile *from = import->from;
	const char *build_id = from->string_table[mapping->build_id];
	const struct interval_mapping *file = load(files, build_id);
	VEC(const Pprof__Location *) locations = { 0 };
	address_list addresses = { 0 };
	bool changed = false;

	for (size_t i = 0; i < from->n_location; i++) {
		const Pprof__Location *location = from->location[i];

		if (location->mapping_id != mapping->id)
			continue;
		if (file) {
			vec_push(&locations, location);
			vec_push(&addresses,
				 file_address(file->tables, mapping, location->address));
		} else if (is_unnamed(from, location)) {
			note_missing(files, from->string_table[mapping->filename], build_id);
		}
	}
	if (addresses.len)
		address_lines_find(files->pool, file, &addresses, LINES_NOW);
	vec_for_each(location, &locations)
		changed |= symbolize_location(files, import, file->tables, *location);
	if (changed && file->tables->info.has_dwarf)
		profile_mark_lines(import->to, import_mapping(import, mapping->id));
	vec_free(&locations);
	vec_free(&addresses);
	return changed;
}

/* Requests each debug file that could add names or lines, and keeps those that have arrived. */
static void fetch(struct debug_files *files, const Pprof__Profile *message)
{
	for (size_t i = 0; i < message->n_location; i++) {
		const Pprof__Location *location = message->location[i];
		const Pprof__Mapping *mapping =
			location->mapping_id ? message->mapping[location->mapping_id - 1] : NULL;
		const char *id = mapping ? message->string_table[mapping->build_id] : "", *path;
		const struct debug_file *known = table_get(&files->by_build_id, id, strlen(id));
		struct debug_file found = { .rank = RANK_WITH_LINES };

		if (!*id || (known && known->rank >= RANK_WITH_LINES) ||
		    (mapping->has_line_numbers && !is_unnamed(message, location)))
			continue;
		path = debuginfod_find(files->debuginfod, id,
				       message->string_table[mapping->filename]);
		if (!path)
			continue;
		snprintf(found.debug_id.build_id, sizeof(found.debug_id.build_id), "%s", id);
		found.file.path = arena_text(&files->arena, path);
		keep(files, &found);
	}
}

void debug_files_use_servers(struct debug_files *files, const struct debuginfod_settings *settings)
{
	files->debuginfod = debuginfod_new(settings);
	if (files->debuginfod)
		vec_push(&files->search_paths, settings->cache);
}

struct profile *debug_files_apply(struct debug_files *files, const Pprof__Profile *message)
{
	struct import import;
	bool changed = false;

	if (files->debuginfod) {
		fetch(files, message);
		debuginfod_wait(files->debuginfod);
		fetch(files, message);
	}
	import_init(&import, profile_new(), message);
	import_header(&import);
	import_comments(&import);
	import_mappings(&import);
	for (size_t i = 0; i < message->n_mapping; i++)
		changed |= symbolize_mapping(files, &import, message->mapping[i]);
	for (size_t i = 0; changed && i < message->n_sample; i++) {
		import_labels(&import, message->sample[i]);
		import_times(&import, message->sample[i]);
		import_stack(&import, message->sample[i]);
		import_add(&import, message->sample[i]->value);
	}
	import_uninit(&import);
	if (changed)
		return import.to;
	profile_free(import.to);
	return NULL;
}

void debug_files_free(struct debug_files *files)
{
	struct debug_file *file;

	table_for_each(file, &files->by_build_id)
		tables_release(file->file.tables);
	pool_free(files->pool);
	debuginfod_free(files->debuginfod);
	vec_free(&files->search_paths);
	table_free(&files->by_build_id);
	table_free(&files->missing);
	arena_free(&files->arena);
}
