// SPDX-License-Identifier: Apache-2.0
#include "target/process_meta.h"

#include <stdio.h>

#include "base/account.h"

#define DUE_WITHIN_NS NS_PER_SEC

typedef char label_text[PAIR_VALUE_MAX + 1];

/* It has copies of all that it needs, since a read that hangs may outlast the process's entry. */
struct meta_read {
	struct proc_read read;
	uint64_t started_at;
	unsigned int wanted;
	char *root;
	char *program; /* the path of the lowest mapping, or "" */
	packed_pairs meta;
};

static void read_pid(const struct meta_read *read, label_text text)
{
	snprintf(text, sizeof(label_text), "%u", read->read.task.pid);
}

/* If the process has gone, its lowest mapping is taken to be its executable. */
static void read_exe(const struct meta_read *read, label_text text)
{
	if (!procfs_link((pid_t)read->read.task.pid, "exe", text, sizeof(label_text)))
		snprintf(text, sizeof(label_text), "%s", read->program);
}

static void read_cwd(const struct meta_read *read, label_text text)
{
	procfs_link((pid_t)read->read.task.pid, "cwd", text, sizeof(label_text));
}

static void read_command_line(const struct meta_read *read, label_text text)
{
	procfs_command_line((pid_t)read->read.task.pid, text, sizeof(label_text));
}

static void read_uid(const struct meta_read *read, label_text text)
{
	long uid = procfs_uid((pid_t)read->read.task.pid);

	if (uid >= 0)
		snprintf(text, sizeof(label_text), "%ld", uid);
}

static void read_username(const struct meta_read *read, label_text text)
{
	struct account account;

	if (account_find(read->root, (uid_t)procfs_uid((pid_t)read->read.task.pid), &account))
		snprintf(text, sizeof(label_text), "%s", account.name);
}

static const struct {
	const char *name;
	void (*read)(const struct meta_read *read, label_text text);
	bool can_hang;
} kinds[] = {
	{ "__process_pid__", read_pid, false },
	{ "__meta_process_exe", read_exe, true },
	{ "__meta_process_cwd", read_cwd, true },
	{ "__meta_process_commandline", read_command_line, true },
	{ "__meta_process_uid", read_uid, false },
	{ "__meta_process_username", read_username, false },
};

unsigned int process_meta_wanted(const relabel_rules *rules)
{
	unsigned int wanted = 0;

	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
		wanted |= (unsigned int)relabel_reads(rules, kinds[i].name) << i;
	return wanted;
}

bool process_meta_includes(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		if (!strcmp(name, kinds[i].name))
			return true;
	}
	return false;
}

static void read_meta_labels(struct task *task, void **scratch)
{
	struct meta_read *read = (struct meta_read *)task;

	(void)scratch;
	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		label_text text = "";

		if (read->wanted & 1U << i)
			kinds[i].read(read, text);
		packed_add(&read->meta, kinds[i].name, text);
	}
}

static void release(struct task *task)
{
	struct meta_read *read = (struct meta_read *)task;

	free(read->root);
	free(read->program);
	vec_free(&read->meta);
	free(read);
}

struct meta_read *process_meta_new(unsigned int wanted, const struct process *process,
				   const char *root)
{
	const struct mapping *lowest = space_lowest(process->space);
	struct meta_read read = {
		.read = process_read(process),
		.wanted = wanted,
		.root = xasprintf("%s", root),
		.program = xasprintf("%s", lowest ? lowest->binary->path : ""),
	};

	read.read.task.run = read_meta_labels;
	read.read.task.free = release;
	return xduplicate(&read, sizeof(read));
}

static bool can_hang(unsigned int wanted)
{
	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		if (wanted & 1U << i && kinds[i].can_hang)
			return true;
	}
	return false;
}

void process_meta_start(struct meta_read *read, struct proc_reader *reader)
{
	if (proc_read_was_started(&read->read))
		return;
	read->started_at = now_ns();
	if (can_hang(read->wanted)) {
		proc_reader_run(reader, &(struct proc_read *){ &read->read }, 1);
	} else {
		read_meta_labels(&read->read.task, NULL);
		read->read.task.state = TASK_DONE;
	}
}

bool process_meta_is_due(const struct meta_read *read)
{
	return task_state(&read->read.task) == TASK_HUNG &&
	       now_ns() - read->started_at < DUE_WITHIN_NS;
}

bool process_meta_take(const struct meta_read *read, packed_pairs *meta)
{
	if (!proc_read_is_done(&read->read))
		return false;
	vec_append(meta, read->meta.at, read->meta.len);
	return true;
}

void process_meta_free(struct meta_read *read)
{
	if (read)
		task_release(&read->read.task);
}

void process_meta_vary(unsigned int wanted, pair_list *meta)
{
	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		if (wanted & 1U << i)
			pairs_set(meta, kinds[i].name, relabel_varies);
	}
}
