// SPDX-License-Identifier: Apache-2.0
#include "service/status_socket.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/bytes.h"
#include "store/access.h"

#define ANSWER_SECONDS 2
#define ASK_SECONDS 20

/* sun_path is short, so the directory is reached through /proc/self/fd. */
static int open_socket(const char *directory, const char *name, bool listening, int flags)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	int handle = open(directory, O_PATH | O_DIRECTORY | O_CLOEXEC), cause;
	int fd = handle < 0 ? -1 : socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | flags, 0);
	bool failed = fd < 0;

	snprintf(address.sun_path, sizeof(address.sun_path), "/proc/self/fd/%d/%s", handle, name);
	if (!failed && listening) {
		unlink(address.sun_path);
		failed = bind(fd, (struct sockaddr *)&address, sizeof(address));
		access_restrict(handle, name, access_group(directory), ACCESS_SOCKET);
		failed = failed || listen(fd, SOMAXCONN);
	} else if (!failed) {
		failed = connect(fd, (struct sockaddr *)&address, sizeof(address));
	}
	cause = errno;
	close_fd(&handle);
	if (failed)
		close_fd(&fd);
	errno = cause;
	return fd;
}

int status_socket_listen(const char *state_directory, const char *name, struct error *error)
{
	int fd = open_socket(state_directory, name, true, SOCK_NONBLOCK);

	return fd < 0 ? fail(error, "cannot make %s/%s: %m", state_directory, name) : fd;
}

static void set_timeout(int fd, int option, time_t seconds)
{
	setsockopt(fd, SOL_SOCKET, option, &(struct timeval){ .tv_sec = seconds },
		   sizeof(struct timeval));
}

void status_socket_answer(int socket, json_t *status)
{
	int fd = accept4(socket, NULL, NULL, SOCK_CLOEXEC);
	char *text = json_dumps(status, JSON_COMPACT);

	set_timeout(fd, SO_SNDTIMEO, ANSWER_SECONDS);
	if (fd >= 0 && text)
		send(fd, text, strlen(text), MSG_NOSIGNAL);
	close_fd(&fd);
	json_decref(status);
	free(text);
}

int status_socket_connect(const char *state_directory, const char *name)
{
	return open_socket(state_directory, name, false, SOCK_NONBLOCK);
}

json_t *status_socket_ask(const char *state_directory, const char *name, struct error *error)
{
	int fd = open_socket(state_directory, name, false, 0);
	byte_vec text = { 0 };
	json_t *status = NULL;

	if (fd < 0) {
		fail(error, "cannot reach a daemon through %s: %s", state_directory,
		     errno == EACCES
			     ? "permission denied (run as the daemon's user)"
			     : "none is running there (start it, use sudo, or give its --state-dir or -c)");
		return NULL;
	}
	set_timeout(fd, SO_RCVTIMEO, ASK_SECONDS);
	if (!bytes_read_fd(&text, fd, 64 * MIB, error))
		status = json_loads((char *)text.at, 0, NULL);
	if (!status)
		fail(error, "the daemon of %s does not answer (see its log)", state_directory);
	close_fd(&fd);
	vec_free(&text);
	return status;
}
