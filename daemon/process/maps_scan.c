// SPDX-License-Identifier: Apache-2.0
#include "process/maps_scan.h"

#define MOST_MAPPINGS 5120
#define LINES_AT_ONCE 4096

/*
 * Huge-page loaders copy a file's code to anonymous memory at the same address. /proc then shows
 * executable memory between two mappings of that file. A scan attributes such a gap to the file.
 */
struct moved_code {
	struct map_entry file; /* the last line, or the last before @gap; its path is not kept */
	bool file_is_executable;
	struct map_entry gap; /* anonymous code after @file, which has not been passed on yet */
};

/* Belongs to the worker until the read is done. A hung read may outlast its scan. */
struct maps_read {
	struct proc_read read;
	struct maps_file file;
	struct moved_code moved;
	bool opened, broken, kernel_thread;
	char program[COMM_SIZE], executable[EXECUTABLE_SIZE];
	VEC(struct map_entry) code; /* the executable mappings that the last read found */
	VEC(char) paths; /* their paths, one after another */
};

struct mapping mapping_of(struct binaries *binaries, const struct map_entry *mapped, uint64_t time)
{
	struct binary *binary = binaries_intern(binaries, mapped);
	/* Old kernels give the vDSO's address as its offset. */
	uint64_t offset = binary->kind == BINARY_VDSO ? 0 : mapped->offset;

	return (struct mapping){ mapped->start, mapped->end, offset, time, binary };
}

void mapping_enter(struct space **space, struct mapping mapping)
{
	if (mapping.binary->kind == BINARY_ANONYMOUS && space_size(*space) >= MANY_MAPPINGS)
		space_join(*space, &mapping);
	space_map(space, &mapping);
}

static void keep_code(struct maps_read *lines, const struct map_entry *mapped)
{
	vec_push(&lines->code, *mapped);
	vec_append(&lines->paths, mapped->path, strlen(mapped->path) + 1);
}

static uint64_t load_bias(const struct map_entry *mapped)
{
	return mapped->start - mapped->offset;
}

/* The neighbour whose load bias the gap has, or NULL. Some linkers vary the bias by segment. */
static const struct map_entry *find_neighbour(const struct moved_code *moved,
					      const struct map_entry *next, bool executable)
{
	if (memcmp(&next->id, &moved->file.id, sizeof(next->id)) != 0)
		return NULL;
	if (load_bias(next) == load_bias(&moved->file))
		return next;
	if (moved->gap.start != moved->file.end || moved->gap.end != next->start)
		return NULL;
	return moved->file_is_executable ? &moved->file : executable ? next : NULL;
}

static void take_line(void *context, const struct map_entry *line, bool executable)
{
	struct maps_read *lines = context;
	struct moved_code *moved = &lines->moved;
	struct map_entry *gap = &moved->gap;
	bool anonymous = map_entry_is_anonymous(line);

	if (executable && anonymous && line->path[0] != '[' && moved->file.end &&
	    (!gap->end || line->start == gap->end)) {
		*gap = (struct map_entry){ gap->start ?: line->start, line->end, .path = "" };
		return;
	}
	if (gap->end) {
		const struct map_entry *neighbour = find_neighbour(moved, line, executable);

		if (neighbour)
			*gap = (struct map_entry){ gap->start, gap->end,
						   gap->start - load_bias(neighbour), line->id,
						   line->path };
		keep_code(lines, gap);
	}
	*moved = (struct moved_code){ .file_is_executable = executable };
	if (!anonymous)
		moved->file = *line;
	if (executable)
		keep_code(lines, line);
}

static bool read_from_start(struct maps_read *lines, pid_t task)
{
	procfs_close_maps(&lines->file);
	procfs_open_maps(&lines->file, task);
	return procfs_read_maps(&lines->file, LINES_AT_ONCE, take_line, lines);
}

/* A kernel thread shows no mappings. Nor does an exited leader, so another thread is tried. */
static void read_first_lines(struct maps_read *lines)
{
	pid_t pid = (pid_t)lines->read.task.pid;
	struct procfs_birth birth;
	pid_list threads = { 0 };

	if (read_from_start(lines, pid) || !procfs_birth(pid, &birth))
		return;
	lines->kernel_thread = birth.kernel_thread;
	if (!birth.kernel_thread)
		procfs_threads(pid, &threads);
	if (threads.len > 1)
		read_from_start(lines, threads.at[1]);
	vec_free(&threads);
}

static void read_lines(struct task *task, void **scratch)
{
	struct maps_read *lines = (struct maps_read *)task;

	(void)scratch;
	if (lines->opened) {
		procfs_read_maps(&lines->file, LINES_AT_ONCE, take_line, lines);
		lines->broken = lines->file.failed;
	} else {
		read_first_lines(lines);
		program_name_read((pid_t)lines->read.task.pid, lines->program, lines->executable);
	}
	lines->opened = true;
	if (lines->file.ended)
		procfs_close_maps(&lines->file);
}

static void lines_free(struct task *task)
{
	struct maps_read *lines = (struct maps_read *)task;

	procfs_close_maps(&lines->file);
	vec_free(&lines->code);
	vec_free(&lines->paths);
	free(lines);
}

static void collect(struct maps_scan *scan, const struct map_entry *mapped)
{
	struct space *found = &scan->found;
	size_t count = found->mappings.len;
	struct mapping mapping;

	scan->cut |= count == MOST_MAPPINGS;
	if (count == MOST_MAPPINGS)
		return;
	mapping = mapping_of(scan->binaries, mapped, scan->time);
	if (count < MANY_MAPPINGS || found->mappings.at[count - 1].binary != mapping.binary)
		vec_push(&found->mappings, mapping);
	else if (mapping.binary->kind == BINARY_ANONYMOUS)
		found->mappings.at[count - 1].end = mapping.end;
	else
		scan->cut = true;
}

static void take_lines(struct maps_scan *scan)
{
	struct maps_read *lines = scan->lines;
	const char *path = lines->paths.at;

	vec_for_each(mapped, &lines->code) {
		mapped->path = path;
		collect(scan, mapped);
		path += strlen(path) + 1;
	}
	lines->code.len = lines->paths.len = 0;
	lines->read.task.state = TASK_NEW;
	scan->ended = lines->file.ended;
	scan->broken = lines->broken;
	scan->kernel_thread = lines->kernel_thread;
	memcpy(scan->program, lines->program, COMM_SIZE);
	memcpy(scan->executable, lines->executable, EXECUTABLE_SIZE);
}

struct maps_scan *maps_scan_new(struct binaries *binaries, struct proc_read process)
{
	struct maps_read lines = { .read = process, .file.fd = -1 };
	struct maps_scan scan = { .binaries = binaries, .time = now_ns() };

	lines.read.task.run = read_lines;
	lines.read.task.free = lines_free;
	scan.lines = xduplicate(&lines, sizeof(lines));
	return xduplicate(&scan, sizeof(scan));
}

void maps_scan_step(struct proc_reader *reader, struct maps_scan *const *scans, size_t count)
{
	VEC(struct proc_read *) reads = { 0 };

	for (size_t i = 0; i < count; i++) {
		if (!proc_read_was_started(&scans[i]->lines->read))
			vec_push(&reads, &scans[i]->lines->read);
	}
	proc_reader_run(reader, reads.at, reads.len);
	vec_free(&reads);
	for (size_t i = 0; i < count; i++) {
		scans[i]->stuck = !proc_read_is_done(&scans[i]->lines->read);
		if (!scans[i]->stuck)
			take_lines(scans[i]);
	}
}

void maps_scan_continue(struct proc_reader *reader, struct maps_scan *scan, uint64_t deadline)
{
	while (!scan->ended && !scan->stuck && now_ns() < deadline)
		maps_scan_step(reader, &scan, 1);
}

bool maps_scan_hangs(const struct maps_scan *scan)
{
	return task_state(&scan->lines->read.task) == TASK_HUNG;
}

struct space *maps_scan_result(const struct maps_scan *scan)
{
	struct space *space = NULL;

	for (size_t i = space_size(&scan->found); i--;)
		space_map(&space, &scan->found.mappings.at[i]);
	for (size_t i = 0; i < space_size(scan->later); i++)
		mapping_enter(&space, scan->later->mappings.at[i]);
	return space;
}

void maps_scan_mark(const struct maps_scan *scan, uint64_t now)
{
	binaries_mark_space(&scan->found, now);
	binaries_mark_space(scan->later, now);
}

void maps_scan_free(struct maps_scan *scan)
{
	if (!scan)
		return;
	task_release(&scan->lines->read.task);
	vec_free(&scan->found.mappings);
	space_release(scan->later);
	free(scan);
}
