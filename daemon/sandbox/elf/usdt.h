/* SPDX-License-Identifier: Apache-2.0 */
/* Reads the notes that <sys/sdt.h> leaves in a file. Sandbox only. */
#pragma once

#include "sandbox/elf/elf_file.h"

typedef VEC(struct pyroprof_user_probe) probe_list;

/* Adds each site of the USDT probe that @query names, with addresses in place of file offsets. */
int usdt_find(Elf *elf, const struct probe_query *query, probe_list *probes, struct error *error);
