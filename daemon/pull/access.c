// SPDX-License-Identifier: Apache-2.0
/* Who may use the pull endpoint: whoever has the token or, with none set, all but web pages. */
#include <limits.h>
#include <unistd.h>

#include "pull/address.h"
#include "pull/routes.h"

static const char *header(struct MHD_Connection *connection, const char *name)
{
	return MHD_lookup_connection_value(connection, MHD_HEADER_KIND, name);
}

/* Basic authentication, with the token as the password, is all that `go tool pprof` can send. */
static bool has_token(struct MHD_Connection *connection, const char *token)
{
	const char *offered = header(connection, MHD_HTTP_HEADER_AUTHORIZATION);
	char *password = NULL;
	bool same;

	free(MHD_basic_auth_get_username_password(connection, &password));
	offered = offered && !strncasecmp(offered, "Bearer ", 7) ? offered + 7 : password;
	same = offered && secret_matches(offered, token);
	free(password);
	return same;
}

/* Returns the length of @host without its port, and without the dot that may end a full name. */
static size_t name_length(const char *host)
{
	size_t length = strcspn(host, ":");

	return length - (length && host[length - 1] == '.');
}

static bool same_name(const char *host, const char *other)
{
	size_t length = name_length(host);

	return length == name_length(other) && !strncasecmp(host, other, length);
}

/*
 * Guards against DNS rebinding: whoever owns a name can point it at our address, and a browser then
 * lets that owner's pages read our replies. An IP address as the host cannot be rebound.
 */
static bool is_own_host(const char *host, const struct listen_config *config)
{
	char own[HOST_NAME_MAX + 1] = "";

	gethostname(own, sizeof(own) - 1);
	if (address_is_numeric(host) || same_name(host, "localhost") || same_name(host, own) ||
	    (strchr(config->address, ':') && same_name(host, config->address)))
		return true;
	own[strcspn(own, ".")] = '\0';
	vec_for_each(allowed, &config->allowed_hosts) {
		if (same_name(host, *allowed))
			return true;
	}
	return same_name(host, own);
}

/* Images and frames are fetched with no Origin, so test Sec-Fetch-* too. Followed links pass. */
static bool is_from_foreign_page(struct MHD_Connection *connection, const char *host)
{
	const char *origin = header(connection, "Origin");
	const char *authority = origin ? strstr(origin, "://") : NULL;

	if (origin)
		return !authority || !host || strcasecmp(authority + 3, host) != 0;
	return ends_with(header(connection, "Sec-Fetch-Site") ?: "", "-site") &&
	       strcmp(header(connection, "Sec-Fetch-Dest") ?: "", "document") != 0;
}

static int check_without_token(struct MHD_Connection *connection,
			       const struct listen_config *config, struct error *error)
{
	const char *host = header(connection, MHD_HTTP_HEADER_HOST);

	if (host && !is_own_host(host, config))
		return fail(
			error, "the Host header does not name this machine (%s)",
			"add the name to listen.allowed_hosts, or set listen.bearer_token_file");
	if (is_from_foreign_page(connection, host))
		return fail(error, "the request comes from a page of another origin (%s)",
			    "set listen.bearer_token_file, and send the token");
	return 0;
}

unsigned int pull_check_access(struct MHD_Connection *connection,
			       const struct listen_config *config, struct error *error)
{
	unsigned int status = MHD_HTTP_UNAUTHORIZED;
	struct arena arena = { 0 };
	const char *token;

	if (secret_read(config->token, &arena, &token, error))
		log_warning("%s; a request is refused", error->text);
	else if (!token)
		status = check_without_token(connection, config, error) ? MHD_HTTP_FORBIDDEN
									: MHD_HTTP_OK;
	else if (has_token(connection, token))
		status = MHD_HTTP_OK;
	if (status == MHD_HTTP_UNAUTHORIZED)
		fail(error, "send the token as: Authorization: Bearer TOKEN");
	arena_free(&arena);
	return status;
}
