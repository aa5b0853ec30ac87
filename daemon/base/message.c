// SPDX-License-Identifier: Apache-2.0
#include "base/message.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

union rights {
	struct cmsghdr header;
	char space[CMSG_SPACE(sizeof(int))];
};

bool message_send(int socket, const void *message, size_t size, int fd)
{
	struct iovec part = { (void *)message, size };
	struct msghdr header = { .msg_iov = &part, .msg_iovlen = 1 };
	union rights rights = { .space = "" };

	if (fd >= 0) {
		rights.header.cmsg_len = CMSG_LEN(sizeof(fd));
		rights.header.cmsg_level = SOL_SOCKET;
		rights.header.cmsg_type = SCM_RIGHTS;
		memcpy(CMSG_DATA(&rights.header), &fd, sizeof(fd));
		header.msg_control = &rights;
		header.msg_controllen = sizeof(rights);
	}
	return TEMP_FAILURE_RETRY(sendmsg(socket, &header, MSG_NOSIGNAL)) == (ssize_t)size;
}

bool message_receive(int socket, void *message, size_t size, int *fd)
{
	struct iovec part = { message, size };
	union rights rights;
	struct msghdr header = {
		.msg_iov = &part,
		.msg_iovlen = 1,
		.msg_control = &rights,
		.msg_controllen = sizeof(rights),
	};
	ssize_t got = TEMP_FAILURE_RETRY(recvmsg(socket, &header, MSG_CMSG_CLOEXEC));

	*fd = -1;
	if (got > 0 && CMSG_FIRSTHDR(&header))
		memcpy(fd, CMSG_DATA(&rights.header), sizeof(*fd));
	if (got != (ssize_t)size)
		close_fd(fd);
	return got == (ssize_t)size;
}

int scratch_open(struct error *error)
{
	/* /tmp comes last because it is often kept in memory. */
	const char *directory = getenv("TMPDIR");
	char *path;
	int fd;

	if (!directory || !*directory)
		directory = access("/var/tmp", W_OK) ? "/tmp" : "/var/tmp";
	path = xasprintf("%s/pyroprof.XXXXXX", directory);
	fd = mkostemp(path, O_CLOEXEC);
	if (fd < 0)
		fail(error,
		     "cannot make a scratch file in %s: %m (point TMPDIR at a writable directory)",
		     directory);
	else
		unlink(path);
	free(path);
	return fd;
}
