// SPDX-License-Identifier: GPL-2.0-only
/* 6.13 added a parameter to handlers. */
#include <linux/mm.h>
#include <linux/ptrace.h>
#include <linux/uprobes.h>

extern struct uprobe_consumer consumer;
size_t probe = sizeof(consumer.handler(NULL, NULL, NULL));
