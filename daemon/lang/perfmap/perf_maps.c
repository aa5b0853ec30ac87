// SPDX-License-Identifier: Apache-2.0
#include "lang/perfmap/perf_maps.h"

#include <stdio.h>
#include <unistd.h>

#include "lang/perfmap/open_map.h"
#include "process/namespace.h"

#define GRANULE_BITS 16
#define BUCKETS 4096
#define BLOCK 1024
#define BLOCKS 96 /* past that many entries, the oldest go */
#define CODE_MAX (16 * MIB)
#define TEXT_READ_MAX (32 * MIB) /* in one read; older lines are skipped */
#define LINE_MAX_SIZE 4096

#define DUMP_MAGIC 0x4a695444
#define DUMP_OWN_CLOCK 1

struct dump_header {
	uint32_t magic, version, size, machine, padding, pid;
	uint64_t time, flags;
};

struct dump_record {
	enum {
		RECORD_LOAD,
		RECORD_MOVE
	} type;
	uint32_t size;
	uint64_t time;
	uint32_t pid, tid;
	uint64_t address;
	union {
		struct {
			uint64_t start, size, index;
		} load;
		struct {
			uint64_t from, start, size;
		} move;
	};
};

/* A function has one entry for each granule of addresses that its code overlaps. */
struct perf_map_entry {
	struct address_range code;
	uint64_t name_at; /* a file offset; in a perf map, that of the whole line */
	struct address_range written; /* the earliest and latest time of its writing */
	uint64_t older; /* the number of the next in its bucket */
	const struct method *method;
};

struct perf_maps {
	char path[PATH_MAX];
	bool is_dump, has_times, is_behind, is_in_line;
	name_tidier *tidy;
	uint64_t device, inode, read_to, read_at;
	uint64_t first, end; /* the numbers of the live entries */
	uint64_t buckets[BUCKETS];
	struct perf_map_entry *blocks[BLOCKS];
};

static struct perf_map_entry *entry_at(const struct perf_maps *maps, uint64_t number)
{
	return number < maps->first ? NULL : &maps->blocks[number / BLOCK % BLOCKS][number % BLOCK];
}

static void add_entry(struct jit *jit, struct perf_maps *maps, struct perf_map_entry entry)
{
	if (entry.code.end <= entry.code.start || entry.code.end - entry.code.start > CODE_MAX)
		return;
	for (uint64_t granule = entry.code.start >> GRANULE_BITS;
	     granule <= (entry.code.end - 1) >> GRANULE_BITS; granule++) {
		struct perf_map_entry **block = &maps->blocks[maps->end / BLOCK % BLOCKS];

		*block = *block ?: jit_alloc(jit, BLOCK * sizeof(entry));
		entry.older = maps->buckets[granule % BUCKETS];
		*entry_at(maps, maps->end) = entry;
		maps->buckets[granule % BUCKETS] = maps->end++;
		maps->first += maps->end - maps->first > (uint64_t)BLOCKS * BLOCK;
	}
}

/* The newest entry from number @from down that covers @pc and may have been written by @time. */
static struct perf_map_entry *find_entry(const struct perf_maps *maps, uint64_t from, uint64_t pc,
					 uint64_t time)
{
	struct perf_map_entry *entry = entry_at(maps, from);

	while (entry && (!address_range_has(entry->code, pc) || entry->written.start > time))
		entry = entry_at(maps, entry->older);
	return entry;
}

static struct perf_map_entry *find_newest(const struct perf_maps *maps, uint64_t pc, uint64_t time)
{
	return find_entry(maps, maps->buckets[(pc >> GRANULE_BITS) % BUCKETS], pc, time);
}

/* Returns where the name starts, or NULL. */
static char *parse_line(char *line, struct address_range *code)
{
	char *size, *name;

	code->start = strtoull(line, &size, 16);
	code->end = code->start + strtoull(size, &name, 16);
	return *size == ' ' && *name == ' ' ? name + 1 : NULL;
}

/* An unfinished last line is left for the next read. Only the start of a line is parsed. */
static void read_text(struct jit *jit, struct perf_maps *maps, FILE *file, uint64_t size)
{
	struct perf_map_entry entry = { .written = { maps->read_at, now_ns() } };
	uint64_t length = 0, count = 0;
	char line[64];

	if (size - maps->read_to > TEXT_READ_MAX) {
		maps->read_to = size - TEXT_READ_MAX;
		maps->first = maps->end;
		maps->is_in_line = true;
	}
	fseeko(file, (off_t)maps->read_to, SEEK_SET);
	for (int letter; maps->read_to + length < size && (letter = getc_unlocked(file)) != EOF;) {
		line[MIN(length, sizeof(line) - 1)] = (char)letter;
		if (letter != '\n' && length < LINE_MAX_SIZE) {
			length++;
			continue;
		}
		line[MIN(length, sizeof(line) - 1)] = '\0';
		entry.name_at = maps->read_to;
		if (!maps->is_in_line && parse_line(line, &entry.code))
			add_entry(jit, maps, entry);
		maps->is_in_line = letter != '\n';
		maps->read_to += length + 1;
		length = 0;
		if (++count % BLOCK == 0 && jit_is_over_budget(jit))
			break;
	}
}

static bool read_bytes(FILE *file, uint64_t offset, void *to, size_t size)
{
	return !fseeko(file, (off_t)offset, SEEK_SET) && fread(to, size, 1, file) == 1;
}

static void take_record(struct jit *jit, struct perf_maps *maps, const struct dump_record *record)
{
	struct perf_map_entry entry = { .name_at = maps->read_to + sizeof(*record),
					.written = { record->time, record->time } };
	const struct perf_map_entry *moved = NULL;

	if (!maps->has_times)
		entry.written = (struct address_range){ maps->read_at, now_ns() };
	if (record->type == RECORD_LOAD)
		entry.code = (struct address_range){ record->load.start,
						     record->load.start + record->load.size };
	else if (record->type == RECORD_MOVE)
		moved = find_newest(maps, record->move.from, UINT64_MAX);
	if (moved) {
		entry.code = (struct address_range){ record->move.start,
						     record->move.start + record->move.size };
		entry.name_at = moved->name_at;
	}
	add_entry(jit, maps, entry);
}

static void read_dump(struct jit *jit, struct perf_maps *maps, FILE *file, uint64_t size)
{
	const size_t prefix = offsetof(struct dump_record, pid);
	struct dump_header header;
	struct dump_record record;

	if (!maps->read_to) {
		if (!read_bytes(file, 0, &header, sizeof(header)))
			return;
		if (header.magic != DUMP_MAGIC || header.size < sizeof(header)) {
			fail(&jit->problem, "%s is not used: it is no jitdump file", maps->path);
			return;
		}
		maps->read_to = header.size;
		maps->has_times = !(header.flags & DUMP_OWN_CLOCK) && header.time <= now_ns();
	}
	while (!jit_is_over_budget(jit) && read_bytes(file, maps->read_to, &record, prefix) &&
	       record.size >= prefix && maps->read_to + record.size <= size) {
		if (record.size >= sizeof(record) &&
		    fread(&record.pid, sizeof(record) - prefix, 1, file) == 1)
			take_record(jit, maps, &record);
		maps->read_to += record.size;
	}
}

static bool is_same_file(const struct perf_maps *maps, const struct stat *status)
{
	return status->st_dev == maps->device && status->st_ino == maps->inode;
}

static void start_again(struct perf_maps *maps)
{
	maps->first = maps->end;
	maps->read_to = maps->read_at = 0;
	maps->is_in_line = false;
}

/* If the file is removed, code that was sampled before keeps its name. */
void perf_maps_catch_up(struct jit *jit, struct perf_maps *maps)
{
	uint64_t began_at = now_ns();
	struct stat status;
	int fd = open_map(jit, maps->path, &status);
	FILE *file = fd < 0 ? NULL : fdopen(fd, "r");

	if (file) {
		if (!is_same_file(maps, &status) || (uint64_t)status.st_size < maps->read_to)
			start_again(maps);
		maps->device = status.st_dev;
		maps->inode = status.st_ino;
		(maps->is_dump ? read_dump : read_text)(jit, maps, file, status.st_size);
		fclose(file);
	}
	maps->is_behind = jit_is_over_budget(jit);
	if (!maps->is_behind)
		maps->read_at = began_at;
}

/* Reads an entry's name on first use. If another line is there now, the map was rewritten. */
static const struct method *method_of(struct jit *jit, struct perf_maps *maps,
				      struct perf_map_entry *entry)
{
	char line[TEXT_MAX] = "", *name;
	struct address_range code = entry->code;
	struct stat status;
	int fd = entry->method || !jit_may_learn(jit) ? -1 : open_map(jit, maps->path, &status);

	if (fd >= 0 && is_same_file(maps, &status) &&
	    pread(fd, line, sizeof(line) - 1, (off_t)entry->name_at) > 0) {
		line[strcspn(line, "\r\n")] = '\0';
		name = maps->is_dump ? line : parse_line(line, &code);
		if (name && maps->tidy)
			maps->tidy(name);
		if (memcmp(&code, &entry->code, sizeof(code)) != 0)
			start_again(maps);
		else if (name && *name)
			entry->method = jit_method(jit, name, "", 0);
	}
	close_fd(&fd);
	return entry->method;
}

bool perf_maps_is_whole_dump(const struct perf_maps *maps)
{
	return maps->is_dump && maps->first == 1;
}

struct code_found perf_maps_find(struct jit *jit, struct perf_maps *maps,
				 const struct unwind_request *request, uint64_t pc)
{
	struct perf_map_entry *entry, *older;

	if ((maps->is_behind || maps->read_at < request->time) && jit_may_learn(jit))
		perf_maps_catch_up(jit, maps);
	entry = maps->is_behind ? NULL : find_newest(maps, pc, request->time);
	if (!entry)
		return (struct code_found){ { NULL, pc }, 0 };
	if (!method_of(jit, maps, entry))
		return (struct code_found){ 0 };
	/* If an entry may be newer than the sample, the code that it replaced may have run. */
	for (older = entry; older->written.end > request->time &&
			    (older = find_entry(maps, older->older, pc, request->time));) {
		if (!method_of(jit, maps, older) || jit_is_over_budget(jit) ||
		    strcmp(older->method->text, entry->method->text) != 0)
			return (struct code_found){ 0 };
	}
	return (struct code_found){ { entry->method, 0 }, entry->code.start };
}

/* Returns NULL if the map's name has a pid that cannot be found. */
static char *map_path(const struct jit *jit)
{
	if (jit->code_map.dump)
		return xasprintf("%s", jit->code_map.dump);

	pid_t inner = namespace_pid((pid_t)jit->pid, jit->deadline);

	return inner ? xasprintf("/tmp/perf-%d.map", inner) : NULL;
}

struct perf_maps *perf_maps_open(struct jit *jit, name_tidier *tidy)
{
	char *path = map_path(jit);
	struct stat status;
	int fd = path ? open_map(jit, path, &status) : -1;
	struct perf_maps *maps = fd < 0 ? NULL : jit_alloc(jit, sizeof(*maps));

	if (maps) {
		snprintf(maps->path, sizeof(maps->path), "%s", path);
		maps->is_dump = jit->code_map.dump;
		maps->tidy = tidy;
		maps->first = maps->end = 1;
	}
	close_fd(&fd);
	free(path);
	return maps;
}

static void *open_any(struct jit *jit)
{
	return perf_maps_open(jit, NULL);
}

static struct code_found find_code(struct jit *jit, const struct unwind_request *request,
				   uint64_t pc)
{
	return perf_maps_find(jit, jit->state, request, pc);
}

static void refresh(struct jit *jit)
{
	perf_maps_catch_up(jit, jit->state);
}

const struct runtime perf_map_runtime = {
	.file = "[jit]",
	.jit = &(const struct jit_ops){ open_any, NULL, frame_pointer_unwind, find_code, refresh },
};
