// SPDX-License-Identifier: GPL-2.0-only
/*
 * From 6.1, and in stable kernels, khugepaged interrupts every CPU before it frees a page table.
 * On x86 the header that shows this compiles only outside a module.
 */
#undef MODULE

#include <linux/mm.h>

#include <asm/tlb.h>

typeof(tlb_remove_table_sync_one) *probe;
