// SPDX-License-Identifier: Apache-2.0
#include "probe/probe_search.h"

#include <fnmatch.h>
#include <stdio.h>
#include <unistd.h>

#define REMEMBER_NS (60 * NS_PER_SEC)
#define RETRY_NS (3 * NS_PER_SEC)

struct searched_file {
	struct probed_key key;
	struct probe_search *search;
	char *path;
	byte_vec probes;
	char *problem; /* or NULL */
	bool is_pending;
	uint64_t used_at;
	uint64_t retry_at; /* 0 unless it could not be opened */
};

static void on_found(void *context, const struct helper_reply *reply, int fd)
{
	struct searched_file *file = context;
	struct probe_search *search = file->search;
	bool is_of_runtimes = KIND_BIT(search->spec->kind) & KINDS_OF_RUNTIMES;
	struct error cause = reply->problem;

	file->is_pending = false;
	search->pending--;
	if (reply->outcome == OUTCOME_MISSING)
		file->retry_at = now_ns() + RETRY_NS;
	if (fd >= 0 && !lseek(fd, 0, SEEK_SET) &&
	    bytes_read_fd(&file->probes, fd,
			  sizeof(struct pyroprof_user_probe[PYROPROF_MAX_PROBES]), &cause))
		file->probes.len = 0;
	/* Any file may be searched for a runtime, even a script, so a failure there is no news. */
	if (*cause.text && reply->outcome == (is_of_runtimes ? OUTCOME_DONE : OUTCOME_FAILED)) {
		file->problem =
			xasprintf("cannot probe %s in %s: %s",
				  is_of_runtimes ? search->spec->text : search->spec->function,
				  file->path, cause.text);
		if (!search->is_quiet)
			log_warning("%s", file->problem);
	}
}

static void ask(struct searched_file *searched, const struct probe_file *file)
{
	struct probe_search *search = searched->search;
	const struct event_spec *spec = search->spec;
	struct helper_request request = { .type = JOB_FIND_PROBES, .locator = file->locator };

	request.probe.kind = spec->kind;
	request.probe.argument = spec->argument;
	snprintf(request.probe.function, sizeof(request.probe.function), "%s", spec->function);
	if (strchr(spec->place, '/'))
		snprintf(request.probe.file, sizeof(request.probe.file), "%s", spec->place);
	snprintf(request.path, sizeof(request.path), "%s", file->path);
	searched->is_pending = true;
	searched->retry_at = 0;
	search->pending++;
	pool_submit(search->pool, &request, -1, on_found, searched);
}

static bool is_version(const char *text)
{
	return !fnmatch("*([-.0-9])?(.so*([.0-9]))?( [(]deleted[)])", text, FNM_EXTMATCH);
}

/*
 * A name with no slash may leave off a version, as in libc and python3. It may be a library's
 * soname too, whose file has its version elsewhere, as libc-2.17.so has. Only a helper can resolve
 * a path.
 */
static bool may_be_named(const char *path, const char *place)
{
	const char *name = basename(path), *soname = strstr(place, ".so.");
	size_t stem = soname ? (size_t)(soname - place) : 0;

	if (!*place || strchr(place, '/'))
		return true;
	if (starts_with(name, place) && is_version(name + strlen(place)))
		return true;
	return stem && !strncmp(name, place, stem) && name[stem] == '-' && is_version(name + stem);
}

bool probe_search_want(struct probe_search *search, const struct probe_file *file, bool reinsert)
{
	const struct probed_key key = probed_key_of(file);
	struct searched_file *searched;

	if (!may_be_named(file->path, search->spec->place))
		return true;
	searched = table_get(&search->by_file, &key, sizeof(key));
	if (!searched) {
		searched = xzalloc(sizeof(*searched));
		*searched =
			(struct searched_file){ key, search, .path = xasprintf("%s", file->path) };
		table_put(&search->by_file, &searched->key, sizeof(key), searched);
		ask(searched, file);
	} else if (searched->retry_at && now_ns() > searched->retry_at) {
		ask(searched, file);
	}
	searched->used_at = now_ns();
	if (searched->probes.len)
		probed_files_want(&search->files, file,
				  reader_of(searched->probes.at, searched->probes.len), NULL,
				  reinsert);
	return !searched->is_pending;
}

bool probe_search_has_sites(const struct probe_search *search)
{
	const struct searched_file *searched;

	table_for_each(searched, &search->by_file) {
		if (searched->probes.len)
			return true;
	}
	return false;
}

bool probe_search_has_file(const struct probe_search *search, const char *name)
{
	const struct searched_file *searched;

	table_for_each(searched, &search->by_file) {
		if (searched->probes.len && starts_with(basename(searched->path), name))
			return true;
	}
	return false;
}

const char *probe_search_problem(const struct probe_search *search)
{
	const struct searched_file *searched;

	table_for_each(searched, &search->by_file) {
		if (searched->problem)
			return searched->problem;
	}
	return probed_files_problem(&search->files);
}

static void searched_free(struct searched_file *searched)
{
	vec_free(&searched->probes);
	free(searched->path);
	free(searched->problem);
	free(searched);
}

void probe_search_sweep(struct probe_search *search)
{
	struct searched_file *searched;

	table_for_each(searched, &search->by_file) {
		if (!searched->is_pending && now_ns() - searched->used_at > REMEMBER_NS)
			searched_free(table_remove(&search->by_file, &searched->key,
						   sizeof(searched->key)));
	}
}

void probe_search_free(struct probe_search *search)
{
	struct searched_file *searched;

	table_for_each(searched, &search->by_file)
		searched_free(searched);
	table_free(&search->by_file);
	probed_files_free(&search->files);
}
