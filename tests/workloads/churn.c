// SPDX-License-Identifier: Apache-2.0
/* churn SCOPES: moves through new cgroups, under ten new names in each, and prints its CPU time. */
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "spin.h"

#define ROOT "/sys/fs/cgroup"

SPINNER(hot)

static void enter(const char *cgroup)
{
	char path[256];
	FILE *file;

	snprintf(path, sizeof(path), "%s/cgroup.procs", cgroup);
	file = fopen(path, "w");
	if (!file || fputs("0", file) < 0 || fclose(file))
		exit(EXIT_FAILURE);
}

int main(int argc, char **argv)
{
	char scope[128], last[128] = "", name[32];

	for (int i = 0; argc > 1 && i < number(argv[1]); i++) {
		snprintf(scope, sizeof(scope), ROOT "/docker-%064x.scope", i);
		mkdir(scope, 0755);
		enter(scope);
		rmdir(last);
		snprintf(last, sizeof(last), "%s", scope);
		for (int j = 0; j < 10; j++) {
			snprintf(name, sizeof(name), "name-%d", 10 * i + j);
			prctl(PR_SET_NAME, name);
			hot(2);
		}
	}
	enter(ROOT);
	printf("{\"pid\": %d, \"self\": %f}\n", getpid(), cpu_ms());
	return rmdir(last);
}
