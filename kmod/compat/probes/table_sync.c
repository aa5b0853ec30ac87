// SPDX-License-Identifier: GPL-2.0-only
/* From 6.1, and in stable kernels, khugepaged interrupts every CPU before it frees a page table. */
#include <linux/mm.h>

/* The order matters on x86. */
#include <asm/tlbflush.h>

#include <asm/tlb.h>

void probe(void);
void probe(void)
{
	tlb_remove_table_sync_one();
}
