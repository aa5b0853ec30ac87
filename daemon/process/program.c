// SPDX-License-Identifier: Apache-2.0
#include "process/program.h"

#include <elf.h>
#include <string.h>

#include "base/procfs.h"
#include "process/memory.h"

#define DELETED " (deleted)"

bool program_name_is_link(const char *name)
{
	return !strcmp(name, "exe") || made_of(name, DIGITS);
}

void name_from_path(char *name, size_t size, const char *path)
{
	const char *file = basename(path);
	size_t length = strlen(file) - (ends_with(file, DELETED) ? strlen(DELETED) : 0);

	if (length && !starts_with(path, "/memfd:"))
		snprintf(name, size, "%.*s", (int)length, file);
}

/* The kernel leaves the path that exec was given at the top of the stack, above the arguments. */
static bool read_exec_path(pid_t pid, char path[PATH_MAX])
{
	uint64_t address = procfs_auxv(pid, AT_EXECFN);
	struct process_memory memory = { 0 };
	size_t size;

	if (!address)
		return false;
	process_memory_open(&memory, pid, pid);
	size = process_memory_read(&memory, path, address, PATH_MAX - 1, NULL);
	process_memory_close(&memory);
	return memchr(path, '\0', size);
}

void program_name_read(pid_t pid, char name[COMM_SIZE], char executable[EXECUTABLE_SIZE])
{
	char file[PATH_MAX] = "", path[PATH_MAX] = "", comm[COMM_SIZE], of_file[COMM_SIZE] = "";

	if (!procfs_comm(pid, comm) || !procfs_link(pid, "exe", file, sizeof(file)))
		return;
	name_from_path(executable, EXECUTABLE_SIZE, file);
	name_from_path(of_file, COMM_SIZE, file);
	/* Usually comm is the file's name. If not, it is a script, a link, or a renamed process. */
	if (strcmp(comm, of_file) != 0 && read_exec_path(pid, path))
		name_from_path(comm, COMM_SIZE, path);
	if (program_name_is_link(comm))
		name_from_path(name, COMM_SIZE, file);
	else
		memcpy(name, comm, COMM_SIZE);
}
