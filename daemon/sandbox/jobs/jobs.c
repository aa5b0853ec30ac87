// SPDX-License-Identifier: Apache-2.0
#include "sandbox/jobs/jobs.h"

#include <unistd.h>

#include "sandbox/dwarf/shared.h"
#include "sandbox/dwarf/split.h"
#include "sandbox/elf/readers.h"

static Elf *open_debug_file(const struct helper_job *job)
{
	struct error ignored;

	return job->debug_fd < 0 ? NULL : elf_file_unpack(job->debug_fd, &ignored);
}

/* A file that no task has mapped is a debug file of `pyroprof symbolize`, and may be compressed. */
static Elf *open_binary(const struct helper_job *job, struct error *error)
{
	return job->request->locator.task ? elf_file_open(job->binary_fd, error)
					  : elf_file_unpack(job->binary_fd, error);
}

int job_identify(void *state, struct error *error)
{
	struct helper_job *job = state;
	Elf *elf = open_binary(job, error);

	if (elf)
		elf_file_identify(elf, &job->results.debug_id);
	return elf ? 0 : -1;
}

int job_match_debug_file(void *state, struct error *error)
{
	const struct helper_job *job = state;
	Elf *elf = open_debug_file(job);

	(void)error;
	if (!elf || !elf_file_is_debug_file(elf, &job->results.debug_id))
		return -1;
	return !job->request->with_dwarf || elf_file_section(elf, ".debug_info") ? 0 : -1;
}

int job_extract_tables(void *state, struct error *error)
{
	struct helper_job *job = state;
	struct tables_builder builder = { .without_allocator = job->request->without_allocator };
	Elf *elf, *debug = open_debug_file(job);

	if (job->request->kind == BINARY_KERNEL) {
		if (kallsyms_read(job->binary_fd, &builder, error))
			return -1;
	} else {
		elf = job->binary_fd < 0 ? elf_file_vdso(error) : open_binary(job, error);
		elf_file_inflate(elf, elf_file_section(elf, ".debug_frame"));
		elf_file_inflate(debug, elf_file_section(debug, ".debug_frame"));
		elf_file_allow_page_out(elf, job->binary_fd);
		elf_file_allow_page_out(debug, job->debug_fd);
		if (!elf || extract(elf, debug, &builder, error))
			return -1;
	}
	return builder_write(&builder, job->output, &job->results.checksum, error) ? -EAGAIN : 0;
}

int job_symbolize(void *state, struct error *error)
{
	struct helper_job *job = state;
	struct error ignored;
	Elf *elf = open_binary(job, &ignored), *debug = open_debug_file(job);

	if (!elf_file_section(elf, ".debug_info"))
		elf = debug;
	return lines_answer(elf, job->dwarf_files, job->input, job->output, &job->results.need,
			    error);
}

int job_find_probes(void *state, struct error *error)
{
	const struct helper_job *job = state;
	Elf *elf = open_binary(job, error);
	probe_list probes = { 0 };
	int result = elf ? probe_sites_find(elf, open_debug_file(job), &job->request->probe,
					    &probes, error)
			 : -1;
	ssize_t size = (ssize_t)(probes.len * sizeof(*probes.at));

	if (!result && write(job->output, probes.at, size) != size)
		result = fail(error, "cannot write a scratch file: %m");
	vec_free(&probes);
	return result;
}

int job_read_metadata(void *state, struct error *error)
{
	const struct helper_job *job = state;
	packed_pairs meta = { 0 };
	bool written;

	metadata_parse(&job->request->query, &job->metadata, &meta);
	written = write(job->output, meta.at, meta.len) == (ssize_t)meta.len;
	vec_free(&meta);
	return written ? 0 : fail(error, "cannot write a scratch file: %m");
}

int job_match_dwarf_file(void *state, struct error *error)
{
	struct dwarf_file_job *job = state;
	struct split_files files = { 0 };

	if (job->shared_id) {
		Elf *elf = elf_file_unpack(job->fd, error);

		job->held[0] = elf && shared_dwarf_is(elf, job->shared_id);
		return 0;
	}
	for (size_t i = 0; i < job->count; i++)
		job->held[i] = job->units[i]->fd < 0 &&
			       split_file_holds(&files, job->fd, job->units[i]->id);
	return 0;
}

int job_check_download(void *state, struct error *error)
{
	struct download_job *job = state;
	Elf *elf = elf_file_open(job->fd, error);
	struct debug_id debug_id;
	struct shared_link link;
	size_t named;

	/* Without a Content-Length, a response that was cut short looks complete. */
	if (!elf || !elf_file_sections_fit(elf, &named) || !elf_nextscn(elf, NULL))
		return fail(error, "it is not an ELF file, or is cut short");
	if (shared_dwarf_link(elf, &link))
		memcpy(job->shared_id, link.id, sizeof(link.id));
	if (shared_dwarf_is(elf, job->id))
		return 0;
	elf_file_identify(elf, &debug_id);
	if (strcmp(debug_id.build_id, job->id) != 0)
		return fail(error, "its build id is %s",
			    *debug_id.build_id ? debug_id.build_id : "missing");
	return elf_file_section(elf, ".symtab") ? 0 : fail(error, "it has no symbols and no DWARF");
}
