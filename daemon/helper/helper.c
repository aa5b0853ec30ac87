// SPDX-License-Identifier: Apache-2.0
#include "helper/helper.h"

#include <errno.h>
#include <fcntl.h>
#include <libelf.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "helper/dwarf_search.h"
#include "helper/locate.h"
#include "helper/vdso.h"
#include "sandbox/container/metadata.h"
#include "sandbox/dwarf/lines.h"
#include "sandbox/elf/kallsyms.h"
#include "sandbox/jobs/extract.h"
#include "sandbox/sandbox.h"

#define MEMORY_MAX (1024 * MIB)

struct work {
	/* What a sandbox may change. */
	struct results {
		struct debug_id debug_id;
		uint32_t checksum;
		enum lines_need need;
	} results;

	const struct helper_request *request;
	const text_list *debug_directories;
	struct located located;
	struct metadata_files metadata;
	struct dwarf_search dwarf;
	int input, output;
	int debug_fd; /* one of @located's, or -1 */
};

static void report_progress(void)
{
	const struct helper_reply working = { .outcome = OUTCOME_WORKING };

	message_send(STDIN_FILENO, &working, sizeof(working), -1);
}

static const struct sandbox limits = {
	.memory = MEMORY_MAX,
	.if_corrupt = "reinstall it",
	.if_too_large = "strip it, or use --no-lines",
	.on_progress = report_progress,
};

/* The caller has filled in the function, and the files that it may use. */
static enum job_outcome run_sandboxed(struct sandbox sandbox, struct work *work,
				      struct helper_reply *reply)
{
	int result;

	sandbox.state = work;
	sandbox.result_size = sizeof(work->results);
	sandbox.memory = limits.memory;
	sandbox.if_corrupt = limits.if_corrupt;
	sandbox.if_too_large = limits.if_too_large;
	sandbox.on_progress = limits.on_progress;
	result = sandbox_run(&sandbox, &reply->problem);
	reply->killed = result == SANDBOX_KILLED;
	if (reply->killed || result == -EAGAIN)
		return OUTCOME_MISSING;
	return result ? OUTCOME_FAILED : OUTCOME_DONE;
}

/* @function maps the binary, its debug files and a question, if there are such. */
static enum job_outcome run_on_elf(sandboxed *function, struct work *work,
				   struct helper_reply *reply)
{
	const struct helper_request *request = work->request;
	struct sandbox sandbox = { .function = function };
	enum job_outcome outcome;
	fd_list fds = { 0 };

	vec_push(&fds, work->located.fd);
	vec_push(&fds, work->debug_fd);
	vec_push(&fds, request->type == JOB_NAME ? work->input : -1);
	vec_append(&fds, work->dwarf.fds.at, work->dwarf.fds.len);
	for (size_t i = 0; i < fds.len && request->kind != BINARY_KERNEL; i++)
		sandbox.mapped += sandbox_mapped_size(fds.at[i]);
	vec_push(&fds, work->output);
	sandbox.fds = fds.at;
	sandbox.fd_count = fds.len;
	outcome = run_sandboxed(sandbox, work, reply);
	vec_free(&fds);
	return outcome;
}

static int match_debug_file(void *state, struct error *error)
{
	struct work *work = state;
	Elf *elf = elf_file_choose(&work->debug_fd, 1, &work->results.debug_id);

	(void)error;
	return elf && (!work->request->with_dwarf || elf_file_section(elf, ".debug_info")) ? 0 : -1;
}

/*
 * A target chooses what these paths lead to. Each file is tried in a sandbox of its own, so that
 * the binary's parser gets neither a file that is not its own, nor the room to map one.
 */
static enum job_outcome choose_debug_file(struct work *work, struct helper_reply *reply)
{
	const struct results wanted = work->results;

	locate_debug_files(work->request->path, &wanted.debug_id, work->debug_directories,
			   &work->located);
	for (size_t i = 0; i < work->located.debug_count; i++) {
		struct sandbox sandbox = { match_debug_file, .fds = &work->debug_fd,
					   .fd_count = 1 };
		enum job_outcome outcome;

		work->debug_fd = work->located.debug_fds[i];
		sandbox.mapped = sandbox_mapped_size(work->debug_fd);
		outcome = run_sandboxed(sandbox, work, reply);
		work->results = wanted;
		if (outcome != OUTCOME_FAILED)
			return outcome;
		reply->problem.text[0] = '\0';
	}
	work->debug_fd = -1;
	return OUTCOME_DONE;
}

static Elf *open_debug_file(const struct work *work)
{
	struct error ignored;

	return work->debug_fd < 0 ? NULL : elf_file_unpack(work->debug_fd, &ignored);
}

/* A file that no task has mapped is one of symbolize's debug files. */
static Elf *open_binary(const struct work *work, struct error *error)
{
	return work->request->locator.task ? elf_file_open(work->located.fd, error)
					   : elf_file_unpack(work->located.fd, error);
}

static int identify(void *state, struct error *error)
{
	struct work *work = state;
	Elf *elf = open_binary(work, error);

	if (elf)
		elf_file_identify(elf, &work->results.debug_id);
	return elf ? 0 : -1;
}

static int fill_builder(struct work *work, struct tables_builder *builder, struct error *error)
{
	const struct located *located = &work->located;
	Elf *elf, *debug = open_debug_file(work);

	if (work->request->kind == BINARY_KERNEL)
		return kallsyms_read(located->fd, builder, error);
	elf = located->fd < 0 ? elf_file_vdso(error) : open_binary(work, error);
	elf_file_inflate(elf, elf_file_section(elf, ".debug_frame"));
	elf_file_inflate(debug, elf_file_section(debug, ".debug_frame"));
	return elf ? extract(elf, debug, builder, error) : -1;
}

static int make_tables(void *state, struct error *error)
{
	struct work *work = state;
	struct tables_builder builder = { 0 };

	if (fill_builder(work, &builder, error))
		return -1;
	return builder_write(&builder, work->output, &work->results.checksum, error) ? -EAGAIN : 0;
}

/* These go into paths that are opened with privileges. */
static void distrust(struct debug_id *debug_id)
{
	debug_id->build_id[sizeof(debug_id->build_id) - 1] = '\0';
	debug_id->build_id[strspn(debug_id->build_id, "0123456789abcdef")] = '\0';
	debug_id->link[sizeof(debug_id->link) - 1] = '\0';
	if (strchr(debug_id->link, '/'))
		debug_id->link[0] = '\0';
}

static enum job_outcome find(struct work *work, struct helper_reply *reply)
{
	if (locate_file(work->request, work->input, &work->located, &reply->problem))
		return OUTCOME_MISSING;
	reply->signature = work->located.signature;
	return memcmp(&reply->signature, &work->request->signature, sizeof(reply->signature))
		       ? OUTCOME_DONE
		       : OUTCOME_UNCHANGED;
}

/* Closing an O_PATH descriptor asks nothing of the file's server, so the daemon may hold one. */
static enum job_outcome hold(struct work *work, struct helper_reply *reply)
{
	enum job_outcome found = find(work, reply);
	char path[32];

	snprintf(path, sizeof(path), "/proc/self/fd/%d", work->located.fd);
	if (found == OUTCOME_DONE)
		work->output = open(path, O_PATH | O_CLOEXEC);
	return found;
}

static enum job_outcome load(struct work *work, struct helper_reply *reply)
{
	const struct helper_request *request = work->request;
	enum job_outcome outcome;

	if (request->kind == BINARY_KERNEL) {
		work->located.fd = open(KALLSYMS_PATH, O_RDONLY | O_CLOEXEC);
	} else if (vdso_is_32bit(request)) {
		work->located.fd = vdso_copy(&request->locator, &reply->problem);
		if (work->located.fd < 0)
			return OUTCOME_MISSING;
	} else if (request->kind == BINARY_FILE) {
		outcome = find(work, reply);
		if (outcome == OUTCOME_DONE)
			outcome = run_on_elf(identify, work, reply);
		if (outcome != OUTCOME_DONE)
			return outcome;
		distrust(&work->results.debug_id);
		if (choose_debug_file(work, reply) != OUTCOME_DONE)
			return OUTCOME_MISSING;
	}
	work->output = scratch_open(&reply->problem);
	if (work->output < 0)
		return OUTCOME_MISSING;
	outcome = run_on_elf(make_tables, work, reply);
	reply->checksum = work->results.checksum;
	return outcome;
}

static int describe(void *state, struct error *error)
{
	struct work *work = state;
	struct error ignored;
	Elf *elf = open_binary(work, &ignored), *debug = open_debug_file(work);

	if (!elf_file_section(elf, ".debug_info"))
		elf = debug;
	return lines_answer(elf, &work->dwarf.files, work->input, work->output, &work->results.need,
			    error);
}

/* The parser runs again each time that it has asked for other files, which is twice at most. */
static enum job_outcome describe_with_files(struct work *work, struct helper_reply *reply)
{
	enum job_outcome outcome;

	work->dwarf = (struct dwarf_search){ .files.shared_fd = -1,
					     .path = work->request->path,
					     .build_id = work->results.debug_id.build_id,
					     .root = work->located.root,
					     .debug_fd = work->debug_fd,
					     .directories = work->debug_directories,
					     .limits = &limits };
	for (const struct results known = work->results;;) {
		enum lines_need need;

		work->output = scratch_open(&reply->problem);
		outcome = work->output < 0 ? OUTCOME_MISSING : run_on_elf(describe, work, reply);
		need = work->results.need;
		work->results = known;
		if (outcome != OUTCOME_DONE || need == NEED_NOTHING)
			break;
		if (dwarf_search_run(&work->dwarf, need, work->output, &reply->problem)) {
			outcome = OUTCOME_MISSING;
			break;
		}
		close_fd(&work->output);
	}
	dwarf_search_free(&work->dwarf);
	return outcome;
}

static enum job_outcome name(struct work *work, struct helper_reply *reply)
{
	const struct helper_request *request = work->request;
	struct located *located = &work->located;
	struct error ignored;

	if (request->with_dwarf) {
		work->results.debug_id = request->debug_id;
		distrust(&work->results.debug_id);
		if (!locate_file(request, -1, located, &ignored) &&
		    (located->signature.size != request->signature.size ||
		     located->signature.mtime != request->signature.mtime))
			close_fd(&located->fd);
		if (choose_debug_file(work, reply) != OUTCOME_DONE)
			return OUTCOME_MISSING;
		if (located->fd < 0 && !located->debug_count)
			return OUTCOME_GONE;
	}
	return describe_with_files(work, reply);
}

static int write_meta_labels(void *state, struct error *error)
{
	struct work *work = state;
	packed_pairs meta = { 0 };
	bool written;

	metadata_parse(&work->request->query, &work->metadata, &meta);
	written = write(work->output, meta.at, meta.len) == (ssize_t)meta.len;
	vec_free(&meta);
	return written ? 0 : fail(error, "cannot write a scratch file: %m");
}

static enum job_outcome look_up(struct work *work, struct helper_reply *reply)
{
	int fds[METADATA_FILES_MAX + 1];
	struct sandbox sandbox = { write_meta_labels, .fds = fds };
	bool done;

	metadata_find(&work->request->query, &work->metadata);
	if (work->metadata.count)
		work->output = scratch_open(&reply->problem);
	fds[sandbox.fd_count++] = work->output;
	for (size_t i = 0; i < work->metadata.count; i++)
		fds[sandbox.fd_count++] = work->metadata.at[i].fd;
	done = work->output >= 0 && run_sandboxed(sandbox, work, reply) == OUTCOME_DONE;
	metadata_close(&work->metadata);
	return done ? OUTCOME_DONE : OUTCOME_MISSING;
}

static enum job_outcome do_nothing(struct work *work, struct helper_reply *reply)
{
	(void)work, (void)reply;
	return OUTCOME_UNCHANGED;
}

static enum job_outcome (*const jobs[])(struct work *work, struct helper_reply *reply) = {
	[JOB_OPEN] = hold,	  [JOB_LOAD] = load,	      [JOB_NAME] = name,
	[JOB_METADATA] = look_up, [JOB_NOTHING] = do_nothing,
};

int helper_main(int argc, char **argv)
{
	const text_list directories = { (const char **)argv + 1, argc - 1, 0 };
	struct helper_request request;
	int input;

	prctl(PR_SET_NAME, "pyroprof-helper");
	elf_version(EV_CURRENT);
	while (message_receive(STDIN_FILENO, &request, sizeof(request), &input)) {
		struct work work = {
			.request = &request,
			.debug_directories = &directories,
			.located.fd = -1,
			.input = input,
			.output = -1,
			.debug_fd = -1,
		};
		struct helper_reply reply = { 0 };

		reply.outcome = jobs[request.type](&work, &reply);
		located_close(&work.located);
		close_fd(&work.input);
		message_send(STDIN_FILENO, &reply, sizeof(reply),
			     reply.outcome == OUTCOME_DONE ? work.output : -1);
		close_fd(&work.output);
	}
	return EXIT_SUCCESS;
}
