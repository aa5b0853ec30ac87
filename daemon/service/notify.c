// SPDX-License-Identifier: Apache-2.0
#include "service/notify.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/log.h"

void notify(const char *format, ...)
{
	const char *path = getenv("NOTIFY_SOCKET") ?: "";
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	size_t length = strlen(path);
	char text[256];
	va_list args;
	int fd;

	if (!length || length >= sizeof(address.sun_path))
		return;
	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	memcpy(address.sun_path, path, length + 1);
	if (*path == '@')
		address.sun_path[0] = '\0';
	fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	if (sendto(fd, text, strlen(text), MSG_NOSIGNAL | MSG_DONTWAIT, (struct sockaddr *)&address,
		   offsetof(struct sockaddr_un, sun_path) + length) < 0)
		log_warning("cannot notify systemd at %s: %m", path);
	close_fd(&fd);
}

uint64_t notify_watchdog_ns(void)
{
	const char *pid = getenv("WATCHDOG_PID");

	if (pid && strtol(pid, NULL, 10) != getpid())
		return 0;
	return strtoull(getenv("WATCHDOG_USEC") ?: "0", NULL, 10) * 1000;
}
