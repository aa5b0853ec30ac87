// SPDX-License-Identifier: Apache-2.0
#include "cli/debuginfod_options.h"

#include "base/parse.h"
#include "base/url.h"

typedef int parser(const char *, const char *, struct range, uint64_t *, struct error *);

static const char *variable(const char *name)
{
	const char *text = getenv(name);

	return text && *text ? text : NULL;
}

/* As in other debuginfod clients, 0 or less means no limit. */
static void read_limit(const char *name, parser *parse, uint64_t unlimited, uint64_t *limit)
{
	const char *text = variable(name);
	struct error error;
	uint64_t value;

	if (!text)
		return;
	if (made_of(text, "0") || (*text == '-' && made_of(text + 1, DIGITS)))
		*limit = unlimited;
	else if (parse(name, text, (struct range){ 1, DURATION_MAX_NS }, &value, &error))
		log_warning("%s", error.text);
	else
		*limit = value;
}

static void read_urls(text_list *urls, struct arena *arena)
{
	char *text = arena_text(arena, variable("DEBUGINFOD_URLS") ?: ""), *rest;
	struct error error;

	for (char *url = strtok_r(text, " \t\r\n", &rest); url;
	     url = strtok_r(NULL, " \t\r\n", &rest)) {
		/* Fedora lists a signature policy among the URLs. */
		if (starts_with(url, "ima:"))
			continue;
		if (!strstr(url, "://"))
			url = arena_adopt(arena, xasprintf("http://%s", url));
		if (url_add_servers("DEBUGINFOD_URLS", url, urls, &error))
			log_warning("%s", error.text);
	}
}

void debuginfod_read_environment(struct debuginfod_settings *settings, struct arena *arena)
{
	const char *base = variable("DEBUGINFOD_CACHE_PATH") ?: variable("XDG_CACHE_HOME");

	*settings = (struct debuginfod_settings){ .timeout_ns = 15 * NS_PER_SEC,
						  .max_time_ns = 120 * NS_PER_SEC };
	read_urls(&settings->urls, arena);
	if (!settings->urls.len)
		return;
	read_limit("DEBUGINFOD_TIMEOUT", parse_duration, DURATION_MAX_NS, &settings->timeout_ns);
	read_limit("DEBUGINFOD_MAXTIME", parse_duration, DURATION_MAX_NS, &settings->max_time_ns);
	read_limit("DEBUGINFOD_MAXSIZE", parse_size, 0, &settings->file_size);
	settings->cache_size = MAX(DEBUGINFOD_CACHE_SIZE, settings->file_size);
	base = base ?: parse_path("~/.cache", arena);
	settings->cache = arena_adopt(arena, xasprintf("%s/pyroprof/debuginfod", base));
	if (*base != '~')
		return;
	log_warning("DEBUGINFOD_URLS is not used, as there is no home for its cache (%s)",
		    "set DEBUGINFOD_CACHE_PATH");
	vec_free(&settings->urls);
}
