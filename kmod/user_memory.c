// SPDX-License-Identifier: GPL-2.0-only
#include "user_memory.h"

#include "arch/arch.h"
#include "compat/page_table.h"

/* What the page tables say of one address. */
struct translation {
	enum pp_page_state state;
	struct page *page; /* set if the page is readable; no reference is held */
	bool hidden; /* by a NUMA hint, or for migration */
	bool old; /* not marked as accessed, on a CPU where touching it may then fault */
};

static struct translation unreadable(enum pp_page_state state)
{
	return (struct translation){ .state = state };
}

/* @span is the size of what the entry maps. */
static unsigned long pfn_within(unsigned long first, unsigned long address, unsigned long span)
{
	unsigned long low_bits = (span >> PAGE_SHIFT) - 1;

	return (first & ~low_bits) | (address >> PAGE_SHIFT & low_bits);
}

/* Anonymous and file pages have a ->mapping. A driver's pages have none, or have a special PTE. */
static struct translation translate_present(pte_t pte, unsigned long address, unsigned long span)
{
	unsigned long pfn = pfn_within(pte_pfn(pte), address, span);
	struct page *page;

	if (pte_special(pte) || !pfn_valid(pfn))
		return unreadable(PP_PAGE_REFUSED);
	page = pfn_to_page(pfn);
	/* Truncation may clear the mapping meanwhile, which only refuses the page. */
	if (pp_compat_is_device_page(page) || !data_race(READ_ONCE(compound_head(page)->mapping)))
		return unreadable(PP_PAGE_REFUSED);
	return (struct translation){ PP_PAGE_READABLE, page, pp_compat_is_numa_hint(pte),
				     pp_compat_may_fault_for_age(pte) };
}

/* Until a migration ends, its entry refers to the old page, which nobody can write to. */
static struct translation translate_absent(softleaf_t entry, unsigned long address,
					   unsigned long span)
{
	unsigned long pfn;

	if (!softleaf_is_migration(entry))
		return unreadable(span == PAGE_SIZE && softleaf_is_swap(entry) ? PP_PAGE_SWAPPED
									       : PP_PAGE_REFUSED);
	pfn = pfn_within(softleaf_to_pfn(entry), address, span);
	if (!pfn_valid(pfn))
		return unreadable(PP_PAGE_REFUSED);
	return (struct translation){ PP_PAGE_READABLE, pfn_to_page(pfn), true };
}

static struct translation translate_pmd(pmd_t pmd, unsigned long address)
{
	pte_t pte;

	if (pmd_none(pmd))
		return unreadable(PP_PAGE_REFUSED);
	if (!pmd_present(pmd))
		return translate_absent(softleaf_from_pmd(pmd), address, PMD_SIZE);
	if (pp_compat_is_huge(pmd_val(pmd)))
		return translate_present(__pte(pmd_val(pmd)), address, PMD_SIZE);
	pte = READ_ONCE(*pte_offset_kernel(&pmd, address));
	if (pp_compat_is_empty(pte))
		return unreadable(PP_PAGE_EMPTY);
	return pte_present(pte) ? translate_present(pte, address, PAGE_SIZE)
				: translate_absent(softleaf_from_pte(pte), address, PAGE_SIZE);
}

/* Each entry is read once, since another CPU may be changing it. */
static struct translation translate(unsigned long address)
{
	pgd_t *pgdp, pgd;
	p4d_t *p4dp, p4d;
	pud_t *pudp, pud;

	if (address >= TASK_SIZE)
		return unreadable(PP_PAGE_REFUSED);
	pgdp = pgd_offset(current->mm, address);
	pgd = READ_ONCE(*pgdp);
	if (!pgd_present(pgd))
		return unreadable(PP_PAGE_REFUSED);
	p4dp = p4d_offset_lockless(pgdp, pgd, address);
	p4d = READ_ONCE(*p4dp);
	if (!p4d_present(p4d))
		return unreadable(PP_PAGE_REFUSED);
	pudp = pud_offset_lockless(p4dp, p4d, address);
	pud = READ_ONCE(*pudp);
	if (!pud_present(pud))
		return unreadable(PP_PAGE_REFUSED);
	if (pp_compat_is_huge_pud(pud))
		return translate_present(__pte(pud_val(pud)), address, PUD_SIZE);
	return translate_pmd(READ_ONCE(*pmd_offset_lockless(pudp, pud, address)), address);
}

/*
 * Reads through the kernel's direct mapping, which leaves the NUMA hint or the migration
 * undisturbed. No reference to the page is taken, since dropping one could free the page, which
 * takes locks. Instead, the bytes are kept only if the address still maps to the same page
 * afterwards.
 */
static bool read_hidden(struct page *page, void *to, unsigned long from, unsigned long size)
{
	bool copied =
		!pp_compat_is_device_page(page) &&
		!copy_from_kernel_nofault(to, page_address(page) + offset_in_page(from), size);

	/* Read the bytes before rechecking the tables, which change before a page is freed. */
	smp_rmb();
	if (copied && translate(from).page == page)
		return true;
	memset(to, 0, size);
	return false;
}

/* Retries once, since a page can become hidden, or finish migrating, between look-up and read. */
static enum pp_page_state read_again(void *to, unsigned long from, unsigned long size)
{
	struct translation found = translate(from);

	if (found.state != PP_PAGE_READABLE)
		return found.state;
	if (found.hidden || found.old ? read_hidden(found.page, to, from, size)
				      : pp_arch_read_user(to, from, size))
		return PP_PAGE_READABLE;
	return PP_PAGE_REFUSED;
}

enum pp_page_state pp_user_memory_read(struct pp_user_memory *memory, void *to, unsigned long from,
				       unsigned long size)
{
	unsigned int index = (from >> PAGE_SHIFT) % PP_RECENT_PAGES;
	struct pp_recent_page *recent = &memory->recent[index];

	if (!(memory->known & BIT(index)) || recent->address != (from & PAGE_MASK)) {
		struct translation found = translate(from);

		if (found.state != PP_PAGE_READABLE)
			return found.state;
		recent->address = from & PAGE_MASK;
		recent->hidden = found.hidden ? found.page : NULL;
		memory->known |= BIT(index);
	}
	if (recent->hidden ? read_hidden(recent->hidden, to, from, size)
			   : pp_arch_read_user(to, from, size))
		return PP_PAGE_READABLE;
	memory->known &= ~BIT(index);
	return read_again(to, from, size);
}
