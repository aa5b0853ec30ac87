// SPDX-License-Identifier: Apache-2.0
#include "viewer/server.h"

#include <fcntl.h>
#include <limits.h>
#include <unistd.h>

#include "base/secret.h"
#include "base/text.h"
#include "pull/address.h"
#include "report/flamegraph.h"
#include "viewer/routes.h"

#define SECRET_BYTES 16
#define SECRET_SIZE (2 * SECRET_BYTES + 1)
#define CONNECTIONS_MAX 128
#define STRANGER_TIMEOUT 5 /* seconds that a connection may be idle before it shows the token */
#define USER_TIMEOUT 900 /* and after; longer than a request can take */
#define GZIP_MIN (16 * KIB)

struct viewer {
	struct routes routes;
	const char *address;
	struct MHD_Daemon *daemon;
	char token[SECRET_SIZE], nonce[SECRET_SIZE];
	char *url, *policy;
	bool is_loopback;
};

static int make_secret(char secret[SECRET_SIZE], struct error *error)
{
	int fd = open("/dev/urandom", O_RDONLY | O_CLOEXEC), result = 0;
	uint8_t bytes[SECRET_BYTES] = { 0 };

	if (fd < 0 || read(fd, bytes, sizeof(bytes)) != sizeof(bytes))
		result = fail(error, "cannot make a token from /dev/urandom: %m");
	close_fd(&fd);
	for (size_t i = 0; i < sizeof(bytes); i++)
		snprintf(secret + 2 * i, 3, "%02x", bytes[i]);
	return result;
}

static bool has_name(const char *host, const char *name)
{
	return strcspn(host, ":") == strlen(name) && !strncasecmp(host, name, strlen(name));
}

/* Guards against DNS rebinding. The port is free, since a forwarded one has another number. */
static bool is_own_host(const struct viewer *viewer, const char *host)
{
	char own[HOST_NAME_MAX + 1] = "";

	if (address_is_loopback(host) || has_name(host, "localhost"))
		return true;
	gethostname(own, sizeof(own) - 1);
	return !viewer->is_loopback && (address_is_numeric(host) || (*own && has_name(host, own)));
}

/* The token is in no cookie, which a browser would also send to other users' ports. */
static unsigned int check_access(const struct viewer *viewer, struct MHD_Connection *connection,
				 const char *method, struct error *error)
{
	const char *host =
		MHD_lookup_connection_value(connection, MHD_HEADER_KIND, MHD_HTTP_HEADER_HOST);
	const char *token = MHD_lookup_connection_value(connection, MHD_GET_ARGUMENT_KIND, "token");

	if (!host || !is_own_host(viewer, host)) {
		fail(error,
		     "the Host header does not name this machine (use localhost, or its address)");
		return MHD_HTTP_FORBIDDEN;
	}
	if (!token || !secret_matches(token, viewer->token)) {
		fail(error,
		     "the token is missing or wrong (open the URL that pyroprof view printed)");
		return MHD_HTTP_FORBIDDEN;
	}
	if (strcmp(method, "GET") != 0 && strcmp(method, "HEAD") != 0) {
		fail(error, "use GET");
		return MHD_HTTP_METHOD_NOT_ALLOWED;
	}
	return MHD_HTTP_OK;
}

/* A range's data is megabytes, which an SSH tunnel would take seconds over. */
static bool compress_for(struct MHD_Connection *connection, byte_vec *body)
{
	const char *accepted = MHD_lookup_connection_value(connection, MHD_HEADER_KIND,
							   MHD_HTTP_HEADER_ACCEPT_ENCODING);
	byte_vec zipped = { 0 };

	if (body->len < GZIP_MIN || !accepted || !strstr(accepted, "gzip"))
		return false;
	bytes_gzip(&zipped, body);
	vec_free(body);
	*body = zipped;
	return true;
}

/* Takes @body. */
static mhd_result respond(const struct viewer *viewer, struct MHD_Connection *connection,
			  unsigned int status, const char *type, byte_vec body)
{
	bool is_zipped = compress_for(connection, &body), is_ok = status == MHD_HTTP_OK;
	const char *const headers[][2] = {
		{ MHD_HTTP_HEADER_CONTENT_TYPE, type },
		{ MHD_HTTP_HEADER_CONTENT_ENCODING, is_zipped ? "gzip" : NULL },
		{ MHD_HTTP_HEADER_CACHE_CONTROL, "no-store" },
		{ MHD_HTTP_HEADER_ALLOW,
		  status == MHD_HTTP_METHOD_NOT_ALLOWED ? "GET, HEAD" : NULL },
		{ "Content-Security-Policy", is_ok ? viewer->policy : "default-src 'none'" },
		{ "Cross-Origin-Opener-Policy", viewer->is_loopback ? "same-origin" : NULL },
		{ "Cross-Origin-Resource-Policy", "same-origin" },
		{ "Referrer-Policy", "no-referrer" },
		{ "X-Content-Type-Options", "nosniff" },
	};
	struct MHD_Response *response =
		MHD_create_response_from_buffer(body.len, body.at, MHD_RESPMEM_MUST_FREE);
	mhd_result result;

	if (!response) {
		vec_free(&body);
		return MHD_NO;
	}
	for (size_t i = 0; i < ARRAY_SIZE(headers); i++) {
		if (headers[i][1])
			MHD_add_response_header(response, headers[i][0], headers[i][1]);
	}
	result = MHD_queue_response(connection, status, response);
	MHD_destroy_response(response);
	return result;
}

static mhd_result refuse(const struct viewer *viewer, struct MHD_Connection *connection,
			 unsigned int status, const struct error *error)
{
	char text[sizeof(error->text)];
	byte_vec body = { 0 };

	text_printable(text, sizeof(text), error->text);
	vec_append(&body, text, strlen(text));
	vec_push(&body, '\n');
	return respond(viewer, connection, status, "text/plain; charset=utf-8", body);
}

static mhd_result answer(struct viewer *viewer, struct MHD_Connection *connection, const char *path)
{
	char *text = NULL;
	size_t size = 0;
	struct reply reply = { .body = open_memstream(&text, &size) };
	unsigned int status;

	if (!reply.body)
		return MHD_NO;
	status = routes_answer(&viewer->routes, connection, path, &reply);
	if (ferror(reply.body) | fclose(reply.body)) {
		fail(&reply.error, "out of memory");
		status = MHD_HTTP_INTERNAL_SERVER_ERROR;
	}
	if (status == MHD_HTTP_OK)
		return respond(viewer, connection, status, reply.type,
			       (byte_vec){ (uint8_t *)text, size, size });
	free(text);
	return refuse(viewer, connection, status, &reply.error);
}

/* libmicrohttpd calls this after the headers, and again at the end of the request. */
static mhd_result on_request(void *context, struct MHD_Connection *connection, const char *path,
			     const char *method, const char *version, const char *upload,
			     size_t *upload_size, void **state)
{
	struct viewer *viewer = context;
	struct error error;
	unsigned int status;

	(void)version, (void)upload;
	if (*state)
		return *upload_size ? MHD_NO : answer(viewer, connection, path);
	/* A reply in the first call also closes the connection. */
	status = check_access(viewer, connection, method, &error);
	if (status != MHD_HTTP_OK)
		return refuse(viewer, connection, status, &error);
	MHD_set_connection_option(connection, MHD_CONNECTION_OPTION_TIMEOUT, USER_TIMEOUT);
	*state = viewer;
	return MHD_YES;
}

int viewer_check(const char *address, struct error *error)
{
	return address_check(address, error);
}

int viewer_serve(struct viewer *viewer, struct error *error)
{
	int socket = address_listen(viewer->address, CONNECTIONS_MAX, error);
	char address[ADDRESS_TEXT_SIZE];

	if (socket < 0)
		return -1;
	address_of(socket, address);
	viewer->is_loopback = address_is_loopback(address);
	viewer->url = xasprintf("http://%s/?token=%s", address, viewer->token);
	viewer->policy =
		xasprintf("%s; script-src 'nonce-%s'; connect-src 'self'; frame-ancestors 'none'",
			  FLAMEGRAPH_POLICY, viewer->nonce);
	viewer->routes.timelines = timelines_start(viewer->routes.history);
	viewer->daemon = MHD_start_daemon(
		MHD_USE_THREAD_PER_CONNECTION | MHD_USE_SELECT_INTERNALLY | MHD_USE_POLL, 0, NULL,
		NULL, on_request, viewer, MHD_OPTION_LISTEN_SOCKET, socket,
		MHD_OPTION_CONNECTION_LIMIT, CONNECTIONS_MAX, MHD_OPTION_CONNECTION_TIMEOUT,
		STRANGER_TIMEOUT, MHD_OPTION_END);
	if (!viewer->daemon)
		return fail(error, "cannot serve on %s (raise the limit on tasks or memory)",
			    address);
	if (!viewer->is_loopback)
		log_warning(
			"%s is not a loopback address: the token and the profiles cross the network unencrypted (leave out --listen, and forward the port with ssh -L)",
			address);
	return 0;
}

struct viewer *viewer_open(const struct viewer_options *options, struct error *error)
{
	struct viewer *viewer = xzalloc(sizeof(*viewer));
	struct routes *routes = &viewer->routes;

	viewer->address = options->address;
	routes->title = options->title;
	routes->nonce = viewer->nonce;
	pthread_mutex_init(&routes->ranges.mutex, NULL);
	/* jansson seeds its hash on first use, and older releases do so with no lock. */
	json_decref(json_object());
	routes->history = history_open(&options->paths, error);
	if (routes->history && !make_secret(viewer->token, error) &&
	    !make_secret(viewer->nonce, error))
		return viewer;
	viewer_close(viewer);
	return NULL;
}

void viewer_close(struct viewer *viewer)
{
	/* This shuts each connection down, which ends the reading of its range. */
	if (viewer->daemon)
		MHD_stop_daemon(viewer->daemon);
	if (viewer->routes.timelines)
		timelines_stop(viewer->routes.timelines);
	history_close(viewer->routes.history);
	free(viewer->url);
	free(viewer->policy);
	free(viewer);
}

const char *viewer_url(const struct viewer *viewer)
{
	return viewer->url;
}
