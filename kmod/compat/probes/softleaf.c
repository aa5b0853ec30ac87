// SPDX-License-Identifier: GPL-2.0-only
/* 6.19 gave page table entries that are not present a type of their own. */
#include <linux/mm.h>
#include <linux/leafops.h>

typeof(softleaf_from_pte) *probe = softleaf_from_pte;
