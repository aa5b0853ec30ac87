// SPDX-License-Identifier: Apache-2.0
#include "helper/helper.h"

#include <errno.h>
#include <fcntl.h>
#include <libelf.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "binary/extract.h"
#include "helper/locate.h"
#include "helper/sandbox.h"
#include "binary/kallsyms.h"
#include "symbol/lines.h"
#include "helper/metadata.h"

struct work {
	/* What a sandbox may change. */
	struct results {
		struct identity identity;
		uint32_t checksum;
	} results;

	const struct request *request;
	const directory_list *debug_directories;
	struct located located;
	struct metadata_files metadata;
	int input, output;
};

static int identify(void *state, struct error *error)
{
	struct work *work = state;
	Elf *elf = elf_file_open(work->located.fd, error);

	if (elf)
		elf_file_identify(elf, &work->results.identity);
	return elf ? 0 : -1;
}

static int fill_draft(struct work *work, struct draft *draft, struct error *error)
{
	const struct located *located = &work->located;
	Elf *elf;

	if (work->request->kind == BINARY_KERNEL)
		return kallsyms_read(located->fd, draft, error);
	elf = work->request->kind == BINARY_VDSO ? elf_file_vdso(error)
						 : elf_file_open(located->fd, error);
	if (!elf)
		return -1;
	return extract(
		elf,
		elf_file_choose(located->debug_fds, located->debug_count, &work->results.identity),
		draft, error);
}

static int make_image(void *state, struct error *error)
{
	struct work *work = state;
	struct draft draft = { 0 };

	if (fill_draft(work, &draft, error))
		return -1;
	return draft_write(&draft, work->output, &work->results.checksum, error) ? -EAGAIN : 0;
}

static enum outcome run_sandboxed(sandboxed *function, struct work *work, struct reply *reply)
{
	int result = sandbox_run(function, work, sizeof(work->results), &reply->problem);

	return !result ? OUTCOME_DONE : result == -EAGAIN ? OUTCOME_MISSING : OUTCOME_FAILED;
}

/* These go into paths that are opened with privileges. */
static void distrust(struct identity *identity)
{
	identity->build_id[sizeof(identity->build_id) - 1] = '\0';
	identity->build_id[strspn(identity->build_id, "0123456789abcdef")] = '\0';
	identity->link[sizeof(identity->link) - 1] = '\0';
	if (strchr(identity->link, '/'))
		identity->link[0] = '\0';
}

static enum outcome find(struct work *work, struct reply *reply)
{
	if (locate_file(work->request, work->input, &work->located, &reply->problem))
		return OUTCOME_MISSING;
	reply->stamp = work->located.stamp;
	return memcmp(&reply->stamp, &work->request->stamp, sizeof(reply->stamp))
		       ? OUTCOME_DONE
		       : OUTCOME_UNCHANGED;
}

/* Closing an O_PATH descriptor asks nothing of the file's server, so the daemon may hold one. */
static enum outcome hold(struct work *work, struct reply *reply)
{
	enum outcome found = find(work, reply);
	char path[32];

	snprintf(path, sizeof(path), "/proc/self/fd/%d", work->located.fd);
	if (found == OUTCOME_DONE)
		work->output = open(path, O_PATH | O_CLOEXEC);
	return found;
}

static enum outcome load(struct work *work, struct reply *reply)
{
	const struct request *request = work->request;
	enum outcome outcome;

	if (request->kind == BINARY_KERNEL) {
		work->located.fd = open(KALLSYMS_PATH, O_RDONLY | O_CLOEXEC);
	} else if (request->kind == BINARY_FILE) {
		outcome = find(work, reply);
		if (outcome == OUTCOME_DONE)
			outcome = run_sandboxed(identify, work, reply);
		if (outcome != OUTCOME_DONE)
			return outcome;
		distrust(&work->results.identity);
		locate_debug_files(request->path, &work->results.identity, work->debug_directories,
				   &work->located);
	}
	work->output = scratch_open(&reply->problem);
	if (work->output < 0)
		return OUTCOME_MISSING;
	outcome = run_sandboxed(make_image, work, reply);
	reply->checksum = work->results.checksum;
	return outcome;
}

static int describe(void *state, struct error *error)
{
	struct work *work = state;
	const struct located *located = &work->located;
	struct error ignored;
	Elf *elf = elf_file_open(located->fd, &ignored);

	if (!elf_file_section(elf, ".debug_info"))
		elf = elf_file_choose(located->debug_fds, located->debug_count,
				      &work->results.identity);
	return lines_answer(elf, work->input, work->output, error);
}

static enum outcome name(struct work *work, struct reply *reply)
{
	const struct request *request = work->request;
	struct located *located = &work->located;
	struct error ignored;

	if (request->with_dwarf) {
		work->results.identity = request->identity;
		distrust(&work->results.identity);
		if (!locate_file(request, -1, located, &ignored) &&
		    (located->stamp.size != request->stamp.size ||
		     located->stamp.mtime != request->stamp.mtime))
			close_fd(&located->fd);
		locate_debug_files(request->path, &work->results.identity, work->debug_directories,
				   located);
		if (located->fd < 0 && !located->debug_count)
			return OUTCOME_GONE;
	}
	work->output = scratch_open(&reply->problem);
	return work->output < 0 ? OUTCOME_FAILED : run_sandboxed(describe, work, reply);
}

static int write_facts(void *state, struct error *error)
{
	struct work *work = state;
	packed_pairs facts = { 0 };
	bool written;

	metadata_parse(&work->request->query, &work->metadata, &facts);
	written = write(work->output, facts.at, facts.len) == (ssize_t)facts.len;
	vec_free(&facts);
	return written ? 0 : fail(error, "cannot write a scratch file: %m");
}

static enum outcome look_up(struct work *work, struct reply *reply)
{
	bool done;

	metadata_find(&work->request->query, &work->metadata);
	if (work->metadata.count)
		work->output = scratch_open(&reply->problem);
	done = work->output >= 0 && run_sandboxed(write_facts, work, reply) == OUTCOME_DONE;
	metadata_close(&work->metadata);
	return done ? OUTCOME_DONE : OUTCOME_MISSING;
}

static enum outcome do_nothing(struct work *work, struct reply *reply)
{
	(void)work, (void)reply;
	return OUTCOME_UNCHANGED;
}

static enum outcome (*const jobs[])(struct work *work, struct reply *reply) = {
	[JOB_OPEN] = hold,	  [JOB_LOAD] = load,	      [JOB_NAME] = name,
	[JOB_METADATA] = look_up, [JOB_NOTHING] = do_nothing,
};

int helper_main(int argc, char **argv)
{
	const directory_list directories = { (const char **)argv + 1, argc - 1, 0 };
	struct request request;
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
		};
		struct reply reply = { 0 };

		reply.outcome = jobs[request.type](&work, &reply);
		located_close(&work.located);
		close_fd(&work.input);
		message_send(STDIN_FILENO, &reply, sizeof(reply),
			     reply.outcome == OUTCOME_DONE ? work.output : -1);
		close_fd(&work.output);
	}
	return EXIT_SUCCESS;
}
