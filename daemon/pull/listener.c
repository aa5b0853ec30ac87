// SPDX-License-Identifier: Apache-2.0
#include "pull/listener.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include "pull/address.h"
#include "pull/connections.h"
#include "pull/mhd_compat.h"
#include "pull/routes.h"

#define ACCEPT_PAUSE_NS (100 * NS_PER_MS)

struct listener {
	struct service *service;
	struct MHD_Daemon *daemon;
	int socket;
	char *address;
	byte_vec cert, key;
	struct connections connections;
	struct exchanges exchanges;
	pthread_t thread;
	bool has_workers, has_thread;
	bool admitted, stopping; /* atomic; the doorbell of @exchanges rings when they change */
};

int listener_check(const struct listen_config *config, struct error *error)
{
	return address_check(config->address, error);
}

static int bind_socket(struct listener *listener, struct error *error)
{
	listener->socket = address_listen(listener->address, CONNECTIONS_MAX, error);
	return MIN(listener->socket, 0);
}

static mhd_result respond(struct listener *listener, struct exchange *exchange)
{
	struct MHD_Response *response = MHD_create_response_from_buffer(
		exchange->body.len, exchange->body.at, MHD_RESPMEM_PERSISTENT);
	mhd_result result;

	if (!response)
		return MHD_NO;
	MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, exchange->type);
	MHD_add_response_header(response, "X-Content-Type-Options", "nosniff");
	/* With this, `go tool pprof` shows the text of an error. */
	MHD_add_response_header(response, "X-Go-Pprof", "1");
	if (exchange->status == MHD_HTTP_UNAUTHORIZED)
		MHD_add_response_header(response, MHD_HTTP_HEADER_WWW_AUTHENTICATE, "Bearer");
	if (exchange->status == MHD_HTTP_METHOD_NOT_ALLOWED)
		MHD_add_response_header(response, MHD_HTTP_HEADER_ALLOW, "GET, HEAD");
	result = MHD_queue_response(exchange->connection, exchange->status, response);
	MHD_destroy_response(response);
	connections_set(&listener->connections, exchange->fd, CONNECTION_WRITING);
	return result;
}

static struct exchange *exchange_new(struct listener *listener, struct MHD_Connection *connection)
{
	struct exchange *exchange = xzalloc(sizeof(*exchange));

	exchange->exchanges = &listener->exchanges;
	exchange->service = listener->service;
	exchange->connection = connection;
	exchange->fd =
		MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
	return exchange;
}

/* Returns whether the reply is ready. If not, workers own @exchange until exchanges_take(). */
static bool begin(struct listener *listener, struct exchange *exchange, const char *path,
		  bool reads)
{
	unsigned int status = MHD_HTTP_OK;
	struct error error;

	exchange->config = service_config(listener->service);
	if (strcmp(path, PULL_HEALTH_ROUTE) != 0)
		status = pull_check_access(exchange->connection, &exchange->config->listen, &error);
	if (status != MHD_HTTP_OK)
		pull_reply_text(exchange, status, error.text);
	else if (!reads)
		pull_reply_text(exchange, MHD_HTTP_METHOD_NOT_ALLOWED, "use GET");
	else
		pull_route(exchange, path);
	if (exchange->status)
		return true;
	if (!exchanges_submit(&listener->exchanges, exchange, &error))
		return false;
	pull_reply_text(exchange, MHD_HTTP_SERVICE_UNAVAILABLE, error.text);
	return true;
}

/* libmicrohttpd calls this after the headers, and again at the end of the request. */
static mhd_result on_request(void *context, struct MHD_Connection *connection, const char *path,
			     const char *method, const char *version, const char *upload,
			     size_t *upload_size, void **state)
{
	bool reads = !strcmp(method, "GET") || !strcmp(method, "HEAD");
	struct listener *listener = context;
	struct exchange *exchange = *state;

	(void)version, (void)upload;
	if (!exchange) {
		*state = exchange = exchange_new(listener, connection);
		/* A reply in the first call would turn off the connection's keep-alive. */
		if (reads)
			return MHD_YES;
	}
	if (*upload_size)
		return MHD_NO;
	if (exchange->suspended)
		return MHD_YES;
	if (exchange->status || begin(listener, exchange, path, reads))
		return respond(listener, exchange);
	exchange->suspended = true;
	connections_set(&listener->connections, exchange->fd, CONNECTION_SERVING);
	MHD_suspend_connection(connection);
	return MHD_YES;
}

static void on_completed(void *context, struct MHD_Connection *connection, void **state,
			 enum MHD_RequestTerminationCode code)
{
	struct listener *listener = context;
	struct exchange *exchange = *state;

	(void)connection, (void)code;
	*state = NULL;
	if (exchange) {
		connections_set(&listener->connections, exchange->fd, CONNECTION_READING);
		exchange_free(exchange);
	}
}

static void resume_answered(struct listener *listener)
{
	eventfd_t rings;

	eventfd_read(listener->exchanges.doorbell, &rings);
	for (struct exchange *exchange; (exchange = exchanges_take(&listener->exchanges));) {
		struct MHD_Connection *connection = exchange->connection;

		/* Reply first: RHEL 7's libmicrohttpd may ignore one resumed with no reply. */
		exchange->suspended = false;
		respond(listener, exchange);
		MHD_resume_connection(connection);
	}
}

static int timeout_ms(struct listener *listener, uint64_t deadline)
{
	MHD_UNSIGNED_LONG_LONG pending;
	uint64_t now = now_ns();

	/* We set no timeouts in libmicrohttpd, so one here means that it has work pending. */
	if (MHD_get_timeout(listener->daemon, &pending) || deadline <= now)
		return 0;
	return deadline == NEVER ? -1 : (int)((deadline - now) / NS_PER_MS) + 1;
}

static void *run(void *context)
{
	struct listener *listener = context;
	/* The epoll descriptor is the union's only int, which RHEL 7 calls listen_fd. */
	int events = MHD_get_daemon_info(listener->daemon, MHD_DAEMON_INFO_EPOLL_FD_LINUX_ONLY)
			     ->listen_fd;
	uint64_t paused_until = 0;
	sigset_t broken_pipe;

	sigemptyset(&broken_pipe);
	sigaddset(&broken_pipe, SIGPIPE);
	pthread_sigmask(SIG_BLOCK, &broken_pipe, NULL);
	while (!__atomic_load_n(&listener->stopping, __ATOMIC_ACQUIRE)) {
		bool admitted = __atomic_load_n(&listener->admitted, __ATOMIC_ACQUIRE);
		bool paused = now_ns() < paused_until;
		uint64_t deadline = connections_expire(&listener->connections);
		struct pollfd ready[] = {
			{ admitted && !paused ? listener->socket : -1, POLLIN, 0 },
			{ listener->exchanges.doorbell, POLLIN, 0 },
			{ events, POLLIN, 0 },
		};

		poll(ready, ARRAY_SIZE(ready),
		     timeout_ms(listener, paused ? MIN(deadline, paused_until) : deadline));
		if (ready[0].revents &&
		    !connections_accept(&listener->connections, listener->socket, listener->daemon))
			paused_until = now_ns() + ACCEPT_PAUSE_NS;
		if (ready[1].revents)
			resume_answered(listener);
		MHD_run(listener->daemon);
	}
	/* libmicrohttpd cannot be stopped while a connection is suspended. */
	exchanges_close(&listener->exchanges);
	resume_answered(listener);
	MHD_run(listener->daemon);
	return NULL;
}

static int start_threads(struct listener *listener, struct error *error)
{
	/* An eighth of the connections stay evictable, which leaves room for a health check. */
	size_t most_waiting = listener->connections.most * 7 / 8;
	int result;

	listener->has_workers = true;
	if (exchanges_start(&listener->exchanges, most_waiting, error))
		return -1;
	result = pthread_create(&listener->thread, NULL, run, listener);
	if (result)
		return fail(error, "%s (raise the limit on tasks or memory)", strerror(result));
	pthread_setname_np(listener->thread, "pyroprof-listen");
	listener->has_thread = true;
	return 0;
}

static int serve(struct listener *listener, struct error *error)
{
	bool tls = listener->cert.len;
	/* We do the accepting, but RHEL 7's libmicrohttpd sets up epoll only if it has a socket. */
	int unreachable = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	struct MHD_OptionItem options[] = {
		{ MHD_OPTION_LISTEN_SOCKET, unreachable, NULL },
		{ MHD_OPTION_CONNECTION_LIMIT, CONNECTIONS_MAX + 4 * CONNECTIONS_AT_ONCE, NULL },
		{ MHD_OPTION_NOTIFY_COMPLETED, (intptr_t)on_completed, listener },
		{ tls ? MHD_OPTION_HTTPS_MEM_CERT : MHD_OPTION_END, 0, listener->cert.at },
		{ MHD_OPTION_HTTPS_MEM_KEY, 0, listener->key.at },
		{ MHD_OPTION_END, 0, NULL },
	};
	struct error cause;

	if (unreachable < 0)
		return fail(error, "cannot serve on %s: %m (raise ulimit -n)", listener->address);
	connections_init(&listener->connections);
	listener->daemon = MHD_start_daemon(
		MHD_USE_EPOLL | MHD_ALLOW_SUSPEND_RESUME | (tls ? MHD_USE_TLS : 0), 0, NULL, NULL,
		on_request, listener, MHD_OPTION_ARRAY, options, MHD_OPTION_END);
	if (!listener->daemon)
		return fail(error, "cannot serve on %s%s", listener->address,
			    tls ? " (check that cert_file and key_file are a pair, in PEM)" : "");
	if (start_threads(listener, &cause))
		return fail(error, "cannot serve on %s: %s", listener->address, cause.text);
	return 0;
}

static int read_pem(byte_vec *pem, const char *path, struct error *error)
{
	struct error cause;

	if (path &&
	    (bytes_read(pem, path, MIB, &cause) || (!pem->len && fail(&cause, "it is empty"))))
		return fail(error, "cannot read %s: %s", path, cause.text);
	return 0;
}

static bool same_bytes(const byte_vec *a, const byte_vec *b)
{
	return a->len == b->len && (!a->len || !memcmp(a->at, b->at, a->len));
}

static void announce(const struct listener *listener, const struct listen_config *config)
{
	char address[ADDRESS_TEXT_SIZE];

	address_of(listener->socket, address);
	log_info("listening on http%s://%s", listener->cert.len ? "s" : "", address);
	if (!address_is_loopback(address) && !config->token.text && !config->token.file)
		log_warning(
			"anyone who reaches that address can profile this host (set listen.bearer_token_file)");
}

int listener_prepare(struct service *service, const struct listen_config *config,
		     struct listener *old, struct listener **listener, struct error *error)
{
	bool same_address = old && config->address && !strcmp(old->address, config->address);
	struct listener *new;
	bool failed, same;

	*listener = NULL;
	if (!config->address)
		return 0;
	new = xzalloc(sizeof(*new));
	new->service = service;
	new->address = xasprintf("%s", config->address);
	new->socket = same_address ? fcntl(old->socket, F_DUPFD_CLOEXEC, 0) : -1;
	failed = read_pem(&new->cert, config->cert_file, error) ||
		 read_pem(&new->key, config->key_file, error);
	same = same_address && same_bytes(&old->cert, &new->cert) &&
	       same_bytes(&old->key, &new->key);
	failed = failed || (!same_address && bind_socket(new, error)) ||
		 (!same && serve(new, error));
	if (failed || same)
		listener_stop(new);
	else
		announce(new, config);
	*listener = failed ? NULL : same ? old : new;
	return -failed;
}

static void set_and_wake(struct listener *listener, bool *flag)
{
	__atomic_store_n(flag, true, __ATOMIC_RELEASE);
	eventfd_write(listener->exchanges.doorbell, 1);
}

void listener_admit(struct listener *listener)
{
	if (listener)
		set_and_wake(listener, &listener->admitted);
}

void listener_stop(struct listener *listener)
{
	if (!listener)
		return;
	if (listener->has_thread) {
		set_and_wake(listener, &listener->stopping);
		pthread_join(listener->thread, NULL);
	}
	if (listener->daemon)
		MHD_stop_daemon(listener->daemon);
	if (listener->has_workers)
		exchanges_free(&listener->exchanges);
	vec_free(&listener->connections.all);
	close_fd(&listener->socket);
	vec_free(&listener->cert);
	vec_free(&listener->key);
	free(listener->address);
	free(listener);
}
