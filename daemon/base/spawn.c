// SPDX-License-Identifier: Apache-2.0
#include "base/spawn.h"

#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <spawn.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/child_usage.h"

#define OWN_PROGRAM "/proc/self/exe"
#define GRACE_MS 500

/* Our other variables may hold tokens, which a helper's sandboxed parsers would inherit. */
static void choose_environment(text_list *chosen)
{
	for (char **entry = environ; entry && *entry; entry++) {
		if (starts_with(*entry, "TMPDIR=") || starts_with(*entry, "LD_LIBRARY_PATH="))
			vec_push(chosen, *entry);
	}
	vec_push(chosen, NULL);
}

static int spawn(const char *path, const text_list *argv, const text_list *environment, int socket,
		 bool keeps_stderr, pid_t *pid)
{
	posix_spawn_file_actions_t actions;
	posix_spawnattr_t attributes;
	sigset_t none;
	int result;

	sigemptyset(&none);
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK);
	posix_spawnattr_setsigmask(&attributes, &none);
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, socket, STDIN_FILENO);
	posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
	if (!keeps_stderr)
		posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
	result = posix_spawn(pid, path, &actions, &attributes, (char **)argv->at,
			     (char **)environment->at);
	posix_spawn_file_actions_destroy(&actions);
	posix_spawnattr_destroy(&attributes);
	return result;
}

/* Returns the path of @program, or of our own executable for NULL. The caller frees it. */
static char *path_of(const char *program)
{
	char own[PATH_MAX] = "";

	if (!program)
		return xasprintf(OWN_PROGRAM);
	if (readlink(OWN_PROGRAM, own, sizeof(own) - 1) < 0)
		return xasprintf(OWN_PROGRAM "/../%s", program);
	return xasprintf("%.*s%s", (int)(basename(own) - own), own, program);
}

int child_start(struct child *child, const struct child_command *command, struct error *error)
{
	text_list argv = { 0 }, environment = { 0 };
	int sockets[2], result;
	char *path;

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, sockets))
		return fail(error, "cannot make a socket for a helper: %m (raise ulimit -n)");
	path = path_of(command->program);
	vec_push(&argv, command->program ?: "pyroprof");
	vec_push(&argv, command->subcommand);
	vec_append(&argv, command->arguments.at, command->arguments.len);
	vec_push(&argv, NULL);
	vec_append(&environment, command->variables.at, command->variables.len);
	choose_environment(&environment);
	result = spawn(path, &argv, &environment, sockets[1], command->keeps_stderr, &child->pid);
	close(sockets[1]);
	child->socket = sockets[0];
	if (result) {
		child->pid = 0;
		close_fd(&child->socket);
		fail(error,
		     command->program ? "cannot start %s: %s (install it there)"
				      : "cannot start a helper from %s: %s",
		     path, strerror(result));
	} else {
		child_usage_add(child->pid);
	}
	vec_free(&argv);
	vec_free(&environment);
	free(path);
	return result ? -1 : 0;
}

void child_end(struct child *child, int signal, ending_children *ending)
{
	if (!child->pid)
		return;
	close_fd(&child->socket);
	kill(-child->pid, signal);
	vec_push(ending, child->pid);
	child->pid = 0;
}

void children_reap(ending_children *ending)
{
	for (size_t i = ending->len; i--;) {
		if (child_usage_reap(ending->at[i]))
			vec_remove(ending, i);
	}
}

void children_free(ending_children *ending)
{
	for (int ms = 0; ending->len && ms < 2 * GRACE_MS; ms++) {
		for (size_t i = 0; ms == GRACE_MS && i < ending->len; i++)
			kill(-ending->at[i], SIGKILL);
		usleep(1000);
		children_reap(ending);
	}
	vec_free(ending);
}
