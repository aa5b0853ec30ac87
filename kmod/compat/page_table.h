/* SPDX-License-Identifier: GPL-2.0-only */
/* Differences in how to read a process's page tables with no lock. For the sample path. */
#ifndef PYROPROF_COMPAT_PAGE_TABLE_H
#define PYROPROF_COMPAT_PAGE_TABLE_H

#include "compat/compat.h"

#include <linux/swap.h>
#include <linux/swapops.h>
#include <linux/uaccess.h>

/* 4.11 added a level of page tables. */
#ifndef HAVE_P4D
#define p4d_t pgd_t
#define p4d_present(entry) pgd_present(entry)
#define p4d_offset(pgd, address) (pgd)
#endif

/* Added in 5.9. */
#ifndef p4d_offset_lockless
#define p4d_offset_lockless(pgdp, pgd, address) p4d_offset(&(pgd), address)
#define pud_offset_lockless(p4dp, p4d, address) pud_offset(&(p4d), address)
#define pmd_offset_lockless(pudp, pud, address) pmd_offset(&(pud), address)
#endif

/* For a present entry. pmd_leaf() came only in 5.6, and at first missed arm64's NUMA hints. */
#ifdef CONFIG_X86
#define pp_compat_is_huge(value) ((value) & (_PAGE_PSE))
#else
#define pp_compat_is_huge(value) (((value) & (PMD_TYPE_MASK)) != PMD_TYPE_TABLE)
#endif

/* With two levels, as arm64 has for some large page sizes, a PUD entry is really a PMD entry. */
#ifdef __PAGETABLE_PMD_FOLDED
#define pp_compat_is_huge_pud(pud) false
#else
#define pp_compat_is_huge_pud(pud) pp_compat_is_huge(pud_val(pud))
#endif

/* Before 4.0, remap_file_pages() left entries that cause a BUG() if decoded as swap entries. */
#ifdef _PAGE_FILE
#define pp_compat_is_empty(pte) (pte_none(pte) || (!pte_present(pte) && pte_file(pte)))
#else
#define pp_compat_is_empty(pte) pte_none(pte)
#endif

/*
 * Whether a page table that was reached stays allocated for as long as interrupts are off. In older
 * kernels khugepaged relies on its flush of the TLB, which need not send an interrupt.
 */
#ifdef HAVE_TABLE_SYNC
#define PP_COMPAT_TABLES_STAY true
#else
#define PP_COMPAT_TABLES_STAY false
#endif

/* Without hardware access flags, touching an old page faults. */
#define pp_compat_may_fault_for_age(pte) (IS_ENABLED(CONFIG_ARM64) && !pte_young(pte))

#if defined(HAVE_PTE_PROTNONE)
#define pp_compat_is_numa_hint(pte) pte_protnone(pte)
#else
#define pp_compat_is_numa_hint(pte) (!(pte_flags(pte) & _PAGE_PRESENT))
#endif

#ifdef HAVE_ZONE_DEVICE_PAGE
#define pp_compat_is_device_page(page) is_zone_device_page(page)
#else
#define pp_compat_is_device_page(page) false
#endif

#if defined(HAVE_KERNEL_READ) && !defined(copy_from_kernel_nofault)
#define copy_from_kernel_nofault probe_kernel_read
#endif

/* Decodes an entry that is neither empty nor present. 6.19 renamed all of these helpers. */
#ifdef HAVE_SOFTLEAF
#include <linux/leafops.h>
#else
#define softleaf_t swp_entry_t
#define softleaf_from_pte(pte) pte_to_swp_entry(pte)
#define softleaf_is_swap(entry) (!non_swap_entry(entry))
#define softleaf_is_migration(entry) is_migration_entry(entry)

#ifdef CONFIG_ARCH_ENABLE_THP_MIGRATION
#define softleaf_from_pmd(pmd) pmd_to_swp_entry(pmd)
#else
#define softleaf_from_pmd(pmd) swp_entry(0, 0)
#endif

/* From 6.1 the offset also holds flags. Some stable kernels have backported this one name. */
#undef softleaf_to_pfn
#ifdef SWP_PFN_MASK
#define softleaf_to_pfn(entry) (swp_offset(entry) & SWP_PFN_MASK)
#else
#define softleaf_to_pfn(entry) swp_offset(entry)
#endif
#endif

#endif
