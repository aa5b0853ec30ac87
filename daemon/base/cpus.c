// SPDX-License-Identifier: Apache-2.0
#include "base/cpus.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/vec.h"

#define SYSFS_CPU "/sys/devices/system/cpu/"
#define BLANKS " \t\n"

/* From @first to @last, the first @used CPUs of every @group. */
struct region {
	unsigned long first, last, used, group;
};

unsigned int cpus_count(const struct cpus *cpus)
{
	unsigned int count = 0;

	for (size_t i = 0; i < sizeof(cpus->bits); i++)
		count += __builtin_popcount(cpus->bits[i]);
	return count;
}

struct cpus cpus_without(struct cpus cpus, const struct cpus *others)
{
	for (size_t i = 0; i < sizeof(cpus.bits); i++)
		cpus.bits[i] &= ~others->bits[i];
	return cpus;
}

struct cpus cpus_all(void)
{
	struct cpus cpus;

	memset(&cpus, 0xff, sizeof(cpus));
	return cpus;
}

static unsigned int last_cpu(const struct cpus *cpus)
{
	unsigned int cpu = PYROPROF_MAX_CPUS - 1;

	while (cpu && !cpus_has(cpus, cpu))
		cpu--;
	return cpu;
}

static bool take_letter(const char **text, char letter)
{
	if (**text != letter)
		return false;
	++*text;
	return true;
}

/* As on the kernel's command line, N stands for the last CPU. */
static bool take_number(const char **text, unsigned int last, unsigned long *number)
{
	char *end;

	*number = last;
	if (!isdigit((uint8_t) * *text))
		return take_letter(text, 'N');
	*number = strtoul(*text, &end, 10);
	*text = end;
	return true;
}

static bool take_region(const char **text, unsigned int last, struct region *region)
{
	*region = (struct region){ .used = 1, .group = 1 };
	if (!take_number(text, last, &region->first))
		return false;
	region->last = region->first;
	if (!take_letter(text, '-'))
		return true;
	if (!take_number(text, last, &region->last) || region->last < region->first)
		return false;
	return !take_letter(text, ':') ||
	       (take_number(text, last, &region->used) && take_letter(text, '/') &&
		take_number(text, last, &region->group) && region->used &&
		region->used <= region->group);
}

static int add_region(const char *what, const struct region *region, const struct cpus *existing,
		      struct cpus *cpus, struct error *error)
{
	for (unsigned long cpu = region->first; cpu <= region->last; cpu++) {
		bool used = (cpu - region->first) % region->group < region->used;

		if (cpu >= PYROPROF_MAX_CPUS || (used && !cpus_has(existing, cpu))) {
			char *list = cpus_format(existing);

			fail(error, "%s names CPU %lu, which this host lacks (it has %s)", what,
			     cpu, list);
			free(list);
			return -1;
		}
		if (used)
			cpus_add(cpus, cpu);
	}
	return 0;
}

int cpus_parse(const char *what, const char *text, const struct cpus *existing, struct cpus *cpus,
	       struct error *error)
{
	unsigned int last = last_cpu(existing);
	const char *rest = text;
	struct region region;

	/* "all" includes CPUs that are plugged in later. */
	if (!strcasecmp(text, "all")) {
		*cpus = cpus_all();
		return 0;
	}
	do {
		rest += strspn(rest, BLANKS);
		if (!take_region(&rest, last, &region))
			break;
		if (add_region(what, &region, existing, cpus, error))
			return -1;
		rest += strspn(rest, BLANKS);
		if (!*rest)
			return 0;
	} while (take_letter(&rest, ','));
	return fail(error, "%s takes all, or a list of CPUs such as 0-3,8, not '%s'", what, text);
}

int cpus_choose(const char *what, const char *text, struct cpus *cpus, struct error *error)
{
	const struct cpus present = cpus_present();

	return cpus_parse(what, text, &present, cpus, error);
}

char *cpus_format(const struct cpus *cpus)
{
	VEC(char) text = { 0 };

	for (unsigned int cpu = 0; cpu < PYROPROF_MAX_CPUS; cpu++) {
		bool continues = cpu && cpus_has(cpus, cpu - 1);
		const char *lead = continues ? "-" : text.len ? "," : "";
		char part[16];

		if (cpus_has(cpus, cpu) && !(continues && cpus_has(cpus, cpu + 1))) {
			size_t length = snprintf(part, sizeof(part), "%s%u", lead, cpu);

			vec_append(&text, part, length);
		}
	}
	vec_push(&text, '\0');
	return text.at;
}

/* A file that is missing, is empty or reads "(null)", as nohz_full can, adds nothing. */
static void add_file(struct cpus *cpus, const char *path)
{
	const struct cpus any = cpus_all();
	FILE *file = fopen(path, "re");
	struct error ignored;
	char *line = NULL;
	size_t size = 0;

	if (!file)
		return;
	if (getline(&line, &size, file) > 0)
		cpus_parse(path, line, &any, cpus, &ignored);
	free(line);
	fclose(file);
}

struct cpus cpus_present(void)
{
	struct cpus cpus = { 0 };

	add_file(&cpus, SYSFS_CPU "present");
	if (cpus_count(&cpus))
		return cpus;
	/* A chroot may have no /sys. */
	for (long cpu = MIN(sysconf(_SC_NPROCESSORS_CONF), PYROPROF_MAX_CPUS); cpu > 0; cpu--)
		cpus_add(&cpus, cpu - 1);
	return cpus;
}

struct cpus cpus_offline(void)
{
	struct cpus cpus = { 0 };

	add_file(&cpus, SYSFS_CPU "offline");
	return cpus;
}

struct cpus cpus_isolated(void)
{
	struct cpus cpus = { 0 };

	add_file(&cpus, SYSFS_CPU "isolated");
	add_file(&cpus, SYSFS_CPU "nohz_full");
	add_file(&cpus, "/sys/fs/cgroup/cpuset.cpus.isolated");
	return cpus;
}

struct cpus cpus_left_out(const struct cpus *chosen)
{
	return cpus_count(chosen) ? cpus_without(cpus_all(), chosen) : cpus_isolated();
}

char *cpus_format_present(const struct cpus *cpus)
{
	const struct cpus present = cpus_present(), others = cpus_without(present, cpus);
	const struct cpus shown = cpus_without(present, &others);

	return cpus_count(&shown) ? cpus_format(&shown) : NULL;
}
