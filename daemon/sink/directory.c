// SPDX-License-Identifier: Apache-2.0
/* The sink that keeps profiles in a directory. */
#include <errno.h>
#include <unistd.h>

#include "sink/kind.h"
#include "store/store.h"
#include "sink/slice_profile.h"

struct directory_config {
	struct sink_config sink;
	uint64_t max_size, max_age_ns;
};

#define OWNER struct directory_config
static const struct key keys[] = {
	{ KEY("path", sink.destination, PATH) },
	{ KEY("max_size", max_size, SIZE), .range = { 64 * KIB, DISK_SIZE_MAX } },
	{ KEY("max_age", max_age_ns, DURATION), .range = { NS_PER_SEC, DURATION_MAX_NS },
	  .min_unitless = 3600 },
	{ KEYS_EXTEND(sink_keys) },
};
#undef OWNER

static int directory_finish(struct loading *loading, struct sink_config *sink)
{
	struct directory_config *config = (struct directory_config *)sink;

	config->max_size = config->max_size ?: 1024 * MIB;
	config->max_age_ns = config->max_age_ns ?: MINUTE_NS * 60 * 24 * 7;
	/* `upload --dir` never deletes files from its destination. */
	if (sink->named_by_upload)
		config->max_size = config->max_age_ns = INT64_MAX;
	return sink->destination ? 0 : fail(loading->error, "it needs a path");
}

/* Tests the nearest directory of the path that exists, so that the check creates nothing. */
static int directory_check(const struct sink_config *config, struct error *error)
{
	char *path =
		xasprintf("%s%s/", *config->destination == '/' ? "" : "./", config->destination);
	int result = 0;

	while (access(path, F_OK) && errno == ENOENT && strlen(path) > 2) {
		path[strlen(path) - 1] = '\0';
		strrchr(path, '/')[1] = '\0';
	}
	if (eaccess(path, W_OK))
		result = fail(error, "cannot use %s: %m (choose a directory that you may write)",
			      config->destination);
	free(path);
	return result ?: store_check_format(config->destination, error);
}

static void directory_close(void *state)
{
	store_close(state);
	free(state);
}

static void directory_encode(const struct sink_config *config, struct request *request)
{
	const char *unchanged =
		config->labels.len || request->slice.first ? NULL : request->slice.batch->path;
	struct slice_profile *profile;
	struct error ignored;

	if (unchanged && !bytes_read(&request->body, unchanged, INT32_MAX, &ignored))
		return;
	request->body.len = 0;
	profile = slice_copy(&request->slice, &config->labels, NULL);
	compact_encode(&request->body, &profile->compact);
	slice_profile_free(profile);
}

/* Detects a repeat, as after a kill between writing a file and saving the sink's cursor. */
static bool is_newest(const struct store *store, const struct stored *file, const byte_vec *bytes)
{
	const struct stored *newest =
		store->files.len ? &store->files.at[store->files.len - 1] : NULL;
	byte_vec theirs = { 0 };
	struct error ignored;
	char *path;
	bool same;

	if (!newest || newest->start != file->start)
		return false;
	path = store_path(store, newest);
	same = !bytes_read(&theirs, path, bytes->len, &ignored) && theirs.len == bytes->len &&
	       !memcmp(theirs.at, bytes->at, bytes->len);
	vec_free(&theirs);
	free(path);
	return same;
}

static int add(struct store *store, const struct directory_config *config,
	       const struct request *request, struct error *error)
{
	const struct batch *batch = request->slice.batch;
	struct stored file;

	if (store_keep_open(store, config->sink.destination, error))
		return -1;
	file = store_next_file(store, batch->tables, batch->type);
	if (is_newest(store, &file, &request->body))
		return 0;
	while (store->files.len && store_would_exceed(store, request->body.len, config->max_size))
		store_drop_oldest(store);
	if (store_write(store, file, &request->body, error))
		return -1;
	while (store_oldest_has_expired(store, config->max_age_ns))
		store_drop_oldest(store);
	return 0;
}

/* @count is always 1, because this kind has takes_whole. */
static void directory_send(struct sink_session *session, struct request *const *requests,
			   size_t count)
{
	const struct directory_config *config = (const struct directory_config *)session->config;
	struct store *store = session->state = session->state ?: xzalloc(sizeof(*store));
	struct send_result *result = &requests[0]->result;

	(void)count;
	if (store_would_exceed(&(struct store){ 0 }, requests[0]->body.len, config->max_size)) {
		result->status = SEND_REFUSED;
		fail(&result->reason, "one profile is over max_size (raise it)");
	} else if (add(store, config, requests[0], &result->reason)) {
		result->status = SEND_MISCONFIGURED;
		store_close(store);
	} else {
		result->reason.text[0] = '\0';
	}
}

const struct sink_kind directory_sink = {
	.name = "dir",
	.is_local = true,
	.takes_whole = true,
	.retry = { .backoff = { 500 * NS_PER_MS, 15 * NS_PER_SEC } },
	.config_size = sizeof(struct directory_config),
	.keys = keys,
	.finish = directory_finish,
	.check = directory_check,
	.encode = directory_encode,
	.send = directory_send,
	.close = directory_close,
};
