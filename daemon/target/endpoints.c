// SPDX-License-Identifier: Apache-2.0
#include "target/endpoints.h"

#include <stdarg.h>
#include <stdio.h>

#include "model/labels.h"
#include "model/meta_labels.h"

#define USUAL_TYPES (TYPES_SCRAPED & ~TYPE_BIT(TYPE_CPU))
#define WAIT_TYPES (TYPE_BIT(TYPE_BLOCK) | TYPE_BIT(TYPE_MUTEX))
#define ANNOTATION META_POD "annotation_profiles_grafana_com_"
#define URL_MAX 1024

int endpoint_check(const struct endpoint *endpoint, struct error *error)
{
	if (!endpoint->url || strchr(endpoint->url, '?') || strlen(endpoint->url) > URL_MAX)
		return fail(error,
			    "an endpoint needs a url such as http://HOST:PORT, with no query");
	if (strchr(endpoint->url, '@'))
		return fail(error, "an endpoint's url cannot hold credentials");
	if (!pairs_get(&endpoint->labels, PROFILE_LABEL_SERVICE))
		return fail(error, "an endpoint needs the label " PROFILE_LABEL_SERVICE);
	return 0;
}

static const char *route_of(enum profile_type type, bool godeltaprof)
{
	const struct type_info *info = &profile_types[type];

	return godeltaprof && info->delta_route ? info->delta_route : info->route;
}

/* The configured URL may be the server's root, or its /debug/pprof page. */
void endpoint_urls(const struct endpoint *endpoint, type_set but, packed_pairs *urls)
{
	char *base = xasprintf("%s", endpoint->url);

	while (ends_with(base, "/"))
		base[strlen(base) - 1] = '\0';
	for_each_type(type) {
		char *url = xasprintf("%s%s/%s", base,
				      ends_with(base, "/debug/pprof") ? "" : "/debug/pprof",
				      route_of(type, endpoint->godeltaprof));

		if ((endpoint->types ?: USUAL_TYPES) & ~but & TYPE_BIT(type))
			packed_add(urls, profile_types[type].name, url);
		free(url);
	}
	free(base);
}

/* Returns NULL if the label is unset, or if it differs among the cgroup's processes. */
static const char *PRINTF_LIKE(2) meta_value(const pair_list *meta, const char *format, ...)
{
	const char *value;
	char name[256];
	va_list args;

	va_start(args, format);
	vsnprintf(name, sizeof(name), format, args);
	va_end(args);
	value = pairs_get(meta, name);
	return value == relabel_varies ? NULL : value;
}

static bool is_true(const char *text)
{
	return text && !strcasecmp(text, "true");
}

/* A pod's author controls these, so none may spill into another part. Returns NULL if one would. */
static char *make_url(const char *scheme, const char *address, const char *path)
{
	scheme = scheme ?: "http";
	if ((strcmp(scheme, "http") != 0 && strcmp(scheme, "https") != 0) || !address ||
	    !made_of(address, LABEL_LETTERS ".-:[]") ||
	    (*path && !made_of(path, LABEL_LETTERS "/.-~%")) ||
	    strlen(address) + strlen(path) > URL_MAX)
		return NULL;
	return xasprintf("%s://%s%s%s", scheme, address, *path == '/' ? "" : "/", path);
}

static void add_by_rules(const pair_list *meta, packed_pairs *urls)
{
	const char *types = meta_value(meta, CHOICE_SCRAPE_TYPES);
	char *url = make_url(meta_value(meta, CHOICE_SCHEME), meta_value(meta, CHOICE_ADDRESS),
			     meta_value(meta, CHOICE_PATH_PREFIX) ?: "");
	struct endpoint endpoint = { url,
				     .godeltaprof = is_true(meta_value(meta, CHOICE_GODELTAPROF)) };
	struct error ignored;

	if (url && (!types || !types_read("", types, TYPES_SCRAPED, &endpoint.types, &ignored)))
		endpoint_urls(&endpoint, 0, urls);
	free(url);
}

/* Returns the annotated port, or NULL if there is none or another container declares it. */
static const char *port_of(const pair_list *meta, const char *kind)
{
	char *named = meta_label_name(META_PORT_NAMED,
				      meta_value(meta, ANNOTATION "%s_port_name", kind) ?: "");
	const char *port =
		meta_value(meta, ANNOTATION "%s_port", kind) ?: meta_value(meta, "%s", named);
	const char *owner =
		made_of(port, DIGITS) ? meta_value(meta, META_PORT_OWNER "%s", port) : NULL;

	free(named);
	if (!made_of(port, DIGITS) ||
	    (owner && strcmp(owner, meta_value(meta, META_POD_CONTAINER) ?: "") != 0))
		return NULL;
	return port;
}

static void add_by_annotation(const pair_list *meta, enum profile_type type, bool godeltaprof,
			      packed_pairs *urls)
{
	const char *ip = meta_value(meta, META_POD_IP), *port;
	char kind[32], usual[64], *address, *url;

	snprintf(kind, sizeof(kind), "%s%s", godeltaprof ? "godeltaprof_" : "",
		 type == TYPE_CPU ? "cpu" : profile_types[type].series);
	if (!ip || !is_true(meta_value(meta, ANNOTATION "%s_scrape", kind)))
		return;
	port = port_of(meta, kind);
	if (!port)
		return;
	snprintf(usual, sizeof(usual), "/debug/pprof/%s", route_of(type, godeltaprof));
	address = meta_label_address(ip, port);
	url = make_url(meta_value(meta, ANNOTATION "%s_scheme", kind), address,
		       meta_value(meta, ANNOTATION "%s_path", kind) ?: usual);
	packed_add(urls, profile_types[type].name, url);
	free(address);
	free(url);
}

static bool belongs_to(const struct endpoint *endpoint, const char *service)
{
	return !strcmp(pairs_get(&endpoint->labels, PROFILE_LABEL_SERVICE), service);
}

static bool is_on_loopback(const struct endpoint *endpoint)
{
	const char *host = strstr(endpoint->url, "://") ?: "";

	return starts_with(host, "://127.") || starts_with(host, "://[::1]") ||
	       (starts_with(host, "://localhost") && strchr(":/", host[strlen("://localhost")]));
}

/* Of several endpoints of one service, those that are not on loopback are taken to be replicas. */
bool endpoint_has_cpu_of(const struct targeting *settings, const struct endpoint *endpoint,
			 const char *service)
{
	size_t count = 0;

	if (!belongs_to(endpoint, service) || !(endpoint->types & TYPE_BIT(TYPE_CPU)))
		return false;
	vec_for_each(other, &settings->endpoints)
		count += belongs_to(other, service) && other->types & TYPE_BIT(TYPE_CPU);
	return count == 1 || is_on_loopback(endpoint);
}

/* A later URL wins, so loopback endpoints go last: they are the likeliest to be this target's. */
static void add_configured(const struct targeting *settings, const char *service,
			   packed_pairs *urls)
{
	for (int on_loopback = 0; on_loopback < 2; on_loopback++) {
		vec_for_each(endpoint, &settings->endpoints) {
			if (belongs_to(endpoint, service) &&
			    is_on_loopback(endpoint) == on_loopback)
				endpoint_urls(endpoint, 0, urls);
		}
	}
}

void endpoints_find(const struct targeting *settings, pair_list *meta,
		    struct relabel_result *relabeled)
{
	const char *service = pairs_get(meta, PROFILE_LABEL_SERVICE);
	const type_set cpu = relabeled->types & TYPE_BIT(TYPE_CPU);
	packed_pairs found = { 0 }, configured = { 0 };

	for_each_type(type) {
		for (int godeltaprof = 0; TYPE_BIT(type) & TYPES_SCRAPED && godeltaprof < 2;
		     godeltaprof++)
			add_by_annotation(meta, type, godeltaprof, &found);
	}
	add_by_rules(meta, &found);
	add_configured(settings, service, &configured);
	vec_for_each(endpoint, &settings->endpoints) {
		if (cpu && endpoint_has_cpu_of(settings, endpoint, service)) {
			pairs_merge(meta, &endpoint->labels);
			break;
		}
	}
	for_each_type(type) {
		const char *name = profile_types[type].name, *own = packed_get(&found, name);
		const char *given = packed_get(&configured, name);

		if (given || own)
			relabeled->dumped_types &= ~TYPE_BIT(type);
		if (!given && !(cpu & TYPE_BIT(type)))
			packed_add(&relabeled->scrapes, name, own);
		if (relabeled->types & WAIT_TYPES & TYPE_BIT(type))
			packed_add(&relabeled->replaced_by, name, given ?: own);
	}
	vec_free(&found);
	vec_free(&configured);
}
