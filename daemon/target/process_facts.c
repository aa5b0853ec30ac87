// SPDX-License-Identifier: Apache-2.0
#include "target/process_facts.h"

#include <stdio.h>

#include "process/account.h"
#include "process/procfs.h"

typedef char fact_text[PAIR_VALUE_MAX + 1];

struct subject {
	const struct process *process;
	const char *root;
};

static void read_pid(const struct subject *subject, fact_text text)
{
	snprintf(text, sizeof(fact_text), "%u", subject->process->pid);
}

/* A process that has gone is known by its mappings, of which the program's is the lowest. */
static void read_exe(const struct subject *subject, fact_text text)
{
	const struct mapping *lowest = space_lowest(subject->process->space);

	if (!procfs_link((pid_t)subject->process->pid, "exe", text, sizeof(fact_text)) && lowest)
		snprintf(text, sizeof(fact_text), "%s", lowest->binary->path);
}

static void read_cwd(const struct subject *subject, fact_text text)
{
	procfs_link((pid_t)subject->process->pid, "cwd", text, sizeof(fact_text));
}

static void read_command_line(const struct subject *subject, fact_text text)
{
	procfs_command_line((pid_t)subject->process->pid, text, sizeof(fact_text));
}

static void read_uid(const struct subject *subject, fact_text text)
{
	long uid = procfs_uid((pid_t)subject->process->pid);

	if (uid >= 0)
		snprintf(text, sizeof(fact_text), "%ld", uid);
}

static void read_username(const struct subject *subject, fact_text text)
{
	struct account account;

	if (account_find(subject->root, (uid_t)procfs_uid((pid_t)subject->process->pid), &account))
		snprintf(text, sizeof(fact_text), "%s", account.name);
}

static const struct {
	const char *name;
	void (*read)(const struct subject *subject, fact_text text);
} kinds[] = {
	{ "__process_pid__", read_pid },    { "__meta_process_exe", read_exe },
	{ "__meta_process_cwd", read_cwd }, { "__meta_process_commandline", read_command_line },
	{ "__meta_process_uid", read_uid }, { "__meta_process_username", read_username },
};

unsigned int process_facts_wanted(const relabel_rules *rules)
{
	unsigned int wanted = 0;

	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
		wanted |= (unsigned int)relabel_reads(rules, kinds[i].name) << i;
	return wanted;
}

void process_facts_read(unsigned int wanted, const struct process *process, const char *root,
			packed_pairs *facts)
{
	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		fact_text text = "";

		if (wanted & 1U << i)
			kinds[i].read(&(struct subject){ process, root }, text);
		packed_add(facts, kinds[i].name, text);
	}
}

void process_facts_vary(unsigned int wanted, pair_list *facts)
{
	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		if (wanted & 1U << i)
			pairs_set(facts, kinds[i].name, relabel_varies);
	}
}
