// SPDX-License-Identifier: Apache-2.0
#include "pods.h"

#include <curl/curl.h>
#include <dirent.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "model/meta_labels.h"

#define ROUTE "/api/v1/pods?fieldSelector=%s&resourceVersion=%s"
#define SUFFIX ".json"

/* The daemon reads a file again whenever it is replaced, so an equal one is left alone. */
static int write_meta_labels(const struct pods *pods, const char *uid, const json_t *meta,
			     struct error *error)
{
	char *path = xasprintf("%s/%s" SUFFIX, pods->directory, uid);
	char *temporary = xasprintf("%s/.temporary", pods->directory);
	json_t *old = json_load_file(path, 0, NULL);
	int result = 0;

	if (!json_equal(old, meta) &&
	    (json_dump_file(meta, temporary, JSON_PRESERVE_ORDER) || rename(temporary, path)))
		result = fail(error, "cannot write %s: %m", path);
	json_decref(old);
	free(temporary);
	free(path);
	return result;
}

static int store(struct pods *pods, json_t *pod, struct error *error)
{
	const char *uid = pod_uid(pod);
	bool complete;
	json_t *meta;
	int result;

	if (!uid)
		return 0;
	meta = pod_labels(&pods->owners, pod, &complete);
	result = write_meta_labels(pods, uid, meta, error);
	if (complete)
		json_object_del(pods->incomplete, uid);
	else
		json_object_set(pods->incomplete, uid, pod);
	json_decref(meta);
	return result;
}

static int store_incomplete(struct pods *pods, struct error *error)
{
	json_t *all = json_copy(pods->incomplete), *pod;
	const char *uid;
	int result = 0;

	json_object_foreach(all, uid, pod)
		result = result ?: store(pods, pod, error);
	json_decref(all);
	return result;
}

static void discard(const struct pods *pods, const char *uid)
{
	char *path = xasprintf("%s/%s" SUFFIX, pods->directory, uid);

	unlink(path);
	json_object_del(pods->incomplete, uid);
	free(path);
}

static void discard_others(const struct pods *pods, const json_t *listed)
{
	DIR *directory = opendir(pods->directory);
	struct dirent *entry;

	while (directory && (entry = readdir(directory))) {
		char *end = entry->d_name + strspn(entry->d_name, HEX_DIGITS "-");

		if (strcmp(end, SUFFIX) != 0)
			continue;
		*end = '\0';
		if (!json_object_get(listed, entry->d_name))
			discard(pods, entry->d_name);
	}
	if (directory)
		closedir(directory);
}

static void note_version(struct pods *pods, const json_t *object)
{
	curl_free(pods->version);
	pods->version = curl_easy_escape(
		NULL, json_text(object, "metadata", "resourceVersion", NULL) ?: "", 0);
}

static int on_list(void *context, json_t *list, struct error *error)
{
	const json_t *items = json_object_get(list, "items");
	struct pods *pods = context;
	json_t *listed;
	int result = 0;

	if (strcmp(json_text(list, "kind", NULL) ?: "", "PodList") != 0)
		return fail(error, "its reply is no list of pods (check --server)");
	listed = json_object();
	for (size_t i = 0; i < json_array_size(items) && !result; i++) {
		json_object_set(listed, pod_uid(json_array_get(items, i)) ?: "", json_null());
		result = store(pods, json_array_get(items, i), error);
	}
	if (!result) {
		discard_others(pods, listed);
		note_version(pods, list);
	}
	json_decref(listed);
	return result;
}

static int on_event(void *context, json_t *event, struct error *error)
{
	const char *type = json_text(event, "type", NULL) ?: "ERROR";
	json_t *object = json_object_get(event, "object");
	struct pods *pods = context;

	if (!strcmp(type, "ERROR"))
		return fail(error, "the watch ended: %.300s",
			    json_text(object, "message", NULL) ?: "no reason");
	note_version(pods, object);
	if (!strcmp(type, "DELETED") && pod_uid(object))
		discard(pods, pod_uid(object));
	if ((!strcmp(type, "ADDED") || !strcmp(type, "MODIFIED")) && store(pods, object, error))
		return -1;
	return json_object_size(pods->incomplete) && !pods->watch_is_brief ? API_ENOUGH : 0;
}

/* Frees @path. */
static int request(struct pods *pods, char *path, api_handler *handler, struct error *error)
{
	int result = api_get(pods->owners.api, path, handler, pods, error);

	free(path);
	return result;
}

/* Version 0 lets the server answer from a cache that may be stale. Only the first list uses it. */
int pods_list(struct pods *pods, struct error *error)
{
	return request(pods, xasprintf(ROUTE, pods->selector, pods->version ? "" : "0"), on_list,
		       error);
}

int pods_watch(struct pods *pods, struct error *error)
{
	uint64_t seconds = API_WATCH_SECONDS, now;

	if (store_incomplete(pods, error))
		return -1;
	now = now_ns();
	pods->watch_is_brief = json_object_size(pods->incomplete);
	if (pods->watch_is_brief)
		seconds = MIN((MAX(pods->owners.retry_at, now) - now) / NS_PER_SEC + 1, seconds);
	return request(pods,
		       xasprintf(ROUTE "&watch=true&allowWatchBookmarks=true&timeoutSeconds=%d",
				 pods->selector, pods->version ?: "", (int)seconds),
		       on_event, error);
}
