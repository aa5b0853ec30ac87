// SPDX-License-Identifier: Apache-2.0
#include "helper/helper.h"

#include <errno.h>
#include <fcntl.h>
#include <libelf.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "helper/dwarf_search.h"
#include "helper/locate.h"
#include "sandbox/jobs/jobs.h"

#define MEMORY_MAX (1024 * MIB)

struct work {
	struct helper_job job; /* its @debug_fd is one of @located's */
	struct helper_reply reply;
	const text_list *debug_directories;
	struct located located;
	struct dwarf_search dwarf;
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

static enum job_outcome run_sandboxed(struct work *work, sandboxed *function, const int *fds,
				      size_t fd_count, size_t mapped)
{
	struct sandbox sandbox = limits;
	int result;

	work->job.binary_fd = work->located.fd;
	sandbox.function = function;
	sandbox.state = &work->job;
	sandbox.result_size = sizeof(work->job.results);
	sandbox.fds = fds;
	sandbox.fd_count = fd_count;
	sandbox.mapped = mapped;
	result = sandbox_run(&sandbox, &work->reply.problem);
	work->reply.killed = result == SANDBOX_KILLED;
	if (work->reply.killed || result == -EAGAIN)
		return OUTCOME_MISSING;
	return result ? OUTCOME_FAILED : OUTCOME_DONE;
}

/* Runs @function with the binary, its debug files, any query and the output open. */
static enum job_outcome run_on_elf(sandboxed *function, struct work *work)
{
	const struct helper_request *request = work->job.request;
	enum job_outcome outcome;
	fd_list fds = { 0 };
	size_t mapped = 0;

	vec_push(&fds, work->located.fd);
	vec_push(&fds, work->job.debug_fd);
	vec_push(&fds, request->type == JOB_SYMBOLIZE ? work->job.input : -1);
	vec_append(&fds, work->dwarf.fds.at, work->dwarf.fds.len);
	for (size_t i = 0; i < fds.len && request->kind != BINARY_KERNEL; i++)
		mapped += sandbox_mapped_size(fds.at[i]);
	vec_push(&fds, work->job.output);
	outcome = run_sandboxed(work, function, fds.at, fds.len, mapped);
	vec_free(&fds);
	return outcome;
}

/*
 * The target controls where the paths of debug files lead. So each candidate is checked in a
 * sandbox of its own, and the binary's parser gets neither a wrong file nor the room to map one.
 */
static enum job_outcome choose_debug_file(struct work *work)
{
	const struct helper_results wanted = work->job.results;

	locate_debug_files(work->job.request->path, &wanted.debug_id, work->debug_directories,
			   &work->located);
	for (size_t i = 0; i < work->located.debug_count; i++) {
		int fd = work->job.debug_fd = work->located.debug_fds[i];
		enum job_outcome outcome =
			run_sandboxed(work, job_match_debug_file, &fd, 1, sandbox_mapped_size(fd));

		work->job.results = wanted;
		if (outcome != OUTCOME_FAILED)
			return outcome;
		work->reply.problem.text[0] = '\0';
	}
	work->job.debug_fd = -1;
	return OUTCOME_DONE;
}

/* A sandbox read the build id and the link, and they go into paths that we open with privileges. */
static void sanitize(struct debug_id *debug_id)
{
	debug_id->build_id[sizeof(debug_id->build_id) - 1] = '\0';
	debug_id->build_id[strspn(debug_id->build_id, "0123456789abcdef")] = '\0';
	debug_id->link[sizeof(debug_id->link) - 1] = '\0';
	if (strchr(debug_id->link, '/'))
		debug_id->link[0] = '\0';
}

static enum job_outcome find(struct work *work)
{
	if (locate_file(work->job.request, work->job.input, &work->located, &work->reply.problem))
		return OUTCOME_MISSING;
	work->reply.signature = work->located.signature;
	return memcmp(&work->reply.signature, &work->job.request->signature,
		      sizeof(work->reply.signature))
		       ? OUTCOME_DONE
		       : OUTCOME_UNCHANGED;
}

/* The daemon may hold an O_PATH descriptor, since closing one never waits on the file system. */
static enum job_outcome open_handle(struct work *work)
{
	enum job_outcome found = find(work);
	char path[32];

	snprintf(path, sizeof(path), "/proc/self/fd/%d", work->located.fd);
	if (found == OUTCOME_DONE)
		work->job.output = open(path, O_PATH | O_CLOEXEC);
	work->reply.is_installed = found == OUTCOME_DONE &&
				   locate_is_installed(work->job.request->path, &work->located);
	return found;
}

/* Follows find(), for a file that is to be parsed together with its debug file. */
static enum job_outcome identify(struct work *work)
{
	enum job_outcome outcome = run_on_elf(job_identify, work);

	if (outcome != OUTCOME_DONE)
		return outcome;
	sanitize(&work->job.results.debug_id);
	return choose_debug_file(work) == OUTCOME_DONE ? OUTCOME_DONE : OUTCOME_MISSING;
}

static enum job_outcome find_probes(struct work *work)
{
	const struct helper_request *request = work->job.request;
	enum job_outcome outcome = find(work);

	if (outcome == OUTCOME_DONE && *request->probe.file &&
	    !locate_is_at(request, &work->located, request->probe.file))
		return OUTCOME_UNCHANGED;
	if (outcome == OUTCOME_DONE)
		outcome = identify(work);
	if (outcome != OUTCOME_DONE)
		return outcome;
	work->job.output = scratch_open(&work->reply.problem);
	return work->job.output < 0 ? OUTCOME_MISSING : run_on_elf(job_find_probes, work);
}

static enum job_outcome load(struct work *work)
{
	const struct helper_request *request = work->job.request;
	enum job_outcome outcome;

	if (request->kind == BINARY_KERNEL) {
		work->located.fd = open(KALLSYMS_PATH, O_RDONLY | O_CLOEXEC);
	} else if (request->kind == BINARY_VDSO && request->locator.start <= UINT32_MAX) {
		work->located.fd = vdso_copy(&request->locator, &work->reply.problem);
		if (work->located.fd < 0)
			return OUTCOME_MISSING;
	} else if (request->kind == BINARY_FILE) {
		outcome = find(work);
		if (outcome == OUTCOME_DONE)
			outcome = identify(work);
		if (outcome != OUTCOME_DONE)
			return outcome;
	}
	work->job.output = scratch_open(&work->reply.problem);
	if (work->job.output < 0)
		return OUTCOME_MISSING;
	outcome = run_on_elf(job_extract_tables, work);
	work->reply.checksum = work->job.results.checksum;
	return outcome;
}

/* The job runs again each time that it asks for other files, which is at most twice. */
static enum job_outcome symbolize_with_files(struct work *work)
{
	enum job_outcome outcome;

	work->dwarf = (struct dwarf_search){ .files.shared_fd = -1,
					     .path = work->job.request->path,
					     .build_id = work->job.results.debug_id.build_id,
					     .root = work->located.root,
					     .debug_fd = work->job.debug_fd,
					     .directories = work->debug_directories,
					     .limits = &limits };
	work->job.dwarf_files = &work->dwarf.files;
	for (const struct helper_results known = work->job.results;;) {
		enum lines_need need;

		work->job.output = scratch_open(&work->reply.problem);
		outcome = work->job.output < 0 ? OUTCOME_MISSING : run_on_elf(job_symbolize, work);
		need = work->job.results.need;
		work->job.results = known;
		if (outcome != OUTCOME_DONE || need == NEED_NOTHING)
			break;
		if (dwarf_search_run(&work->dwarf, need, work->job.output, &work->reply.problem)) {
			outcome = OUTCOME_MISSING;
			break;
		}
		close_fd(&work->job.output);
	}
	dwarf_search_free(&work->dwarf);
	return outcome;
}

static enum job_outcome symbolize(struct work *work)
{
	const struct helper_request *request = work->job.request;
	struct located *located = &work->located;
	struct error ignored;

	if (request->with_dwarf) {
		work->job.results.debug_id = request->debug_id;
		sanitize(&work->job.results.debug_id);
		if (!locate_file(request, -1, located, &ignored) &&
		    (located->signature.size != request->signature.size ||
		     located->signature.mtime != request->signature.mtime))
			close_fd(&located->fd);
		if (choose_debug_file(work) != OUTCOME_DONE)
			return OUTCOME_MISSING;
		if (located->fd < 0 && !located->debug_count)
			return OUTCOME_GONE;
	}
	return symbolize_with_files(work);
}

static enum job_outcome read_metadata(struct work *work)
{
	int fds[METADATA_FILES_MAX + 1];
	size_t count = 0;
	bool done;

	metadata_find(&work->job.request->query, &work->job.metadata);
	if (work->job.metadata.count)
		work->job.output = scratch_open(&work->reply.problem);
	fds[count++] = work->job.output;
	for (size_t i = 0; i < work->job.metadata.count; i++)
		fds[count++] = work->job.metadata.at[i].fd;
	done = work->job.output >= 0 &&
	       run_sandboxed(work, job_read_metadata, fds, count, 0) == OUTCOME_DONE;
	metadata_close(&work->job.metadata);
	return done ? OUTCOME_DONE : OUTCOME_MISSING;
}

static enum job_outcome serve(struct work *work)
{
	switch (work->job.request->type) {
	case JOB_OPEN:
		return open_handle(work);
	case JOB_LOAD:
		return load(work);
	case JOB_SYMBOLIZE:
		return symbolize(work);
	case JOB_FIND_PROBES:
		return find_probes(work);
	case JOB_METADATA:
		return read_metadata(work);
	default:
		return OUTCOME_UNCHANGED;
	}
}

/* The kernel keeps only the peak of the largest child. Returns 0 unless that has risen. */
static uint64_t new_sandbox_peak(void)
{
	static long reported;
	struct rusage usage;

	if (getrusage(RUSAGE_CHILDREN, &usage) || usage.ru_maxrss <= reported)
		return 0;
	reported = usage.ru_maxrss;
	return reported * KIB;
}

int helper_main(int argc, char **argv)
{
	const text_list directories = { (const char **)argv + 1, argc - 1, 0 };
	struct helper_request request;
	int input;

	prctl(PR_SET_NAME, "pyroprof-helper");
	elf_version(EV_CURRENT);
	while (message_receive(STDIN_FILENO, &request, sizeof(request), &input)) {
		struct work work = {
			.job = { .request = &request,
				 .debug_fd = -1,
				 .input = input,
				 .output = -1 },
			.debug_directories = &directories,
			.located.fd = -1,
		};

		work.reply.outcome = serve(&work);
		work.reply.sandbox_peak = new_sandbox_peak();
		located_close(&work.located);
		close_fd(&work.job.input);
		message_send(STDIN_FILENO, &work.reply, sizeof(work.reply),
			     work.reply.outcome == OUTCOME_DONE ? work.job.output : -1);
		close_fd(&work.job.output);
	}
	return EXIT_SUCCESS;
}
