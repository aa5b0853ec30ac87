/* SPDX-License-Identifier: Apache-2.0 */
/* Lines and inlined calls from Go's own table, which a stripped program keeps. Naming thread. */
#pragma once

#include "symbolize/address_lines.h"

static inline bool go_lines_known(const struct file_tables *tables)
{
	return tables->go.version && tables->go.funcdata.left;
}

/* Describes those of @addresses that are in Go code, and takes them off the list. */
void go_lines_find(struct file_tables *tables, address_list *addresses);
