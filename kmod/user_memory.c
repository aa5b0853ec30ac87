// SPDX-License-Identifier: GPL-2.0-only
#include "user_memory.h"

#include "arch/arch.h"
#include "compat/page_table.h"

/* What the page tables say of one address. */
struct translation {
	struct page *page; /* set if the page is readable; no reference is held */
	enum pp_page_state state;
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
static __always_inline struct translation translate_present(pte_t pte, unsigned long address,
							    unsigned long span)
{
	unsigned long pfn = pfn_within(pte_pfn(pte), address, span);
	struct page *page;

	if (pte_special(pte) || !pfn_valid(pfn))
		return unreadable(PP_PAGE_REFUSED);
	page = pfn_to_page(pfn);
	/* Truncation may clear the mapping meanwhile, which only refuses the page. */
	if (pp_compat_is_device_page(page) || !data_race(READ_ONCE(compound_head(page)->mapping)))
		return unreadable(PP_PAGE_REFUSED);
	return (struct translation){ page, PP_PAGE_READABLE, pp_compat_is_numa_hint(pte),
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
	return (struct translation){ pfn_to_page(pfn), PP_PAGE_READABLE, true };
}

static __always_inline struct translation translate_pte(const pte_t *table, unsigned long address)
{
	pte_t pte = READ_ONCE(table[(address >> PAGE_SHIFT) % PTRS_PER_PTE]);

	if (likely(pte_present(pte)))
		return translate_present(pte, address, PAGE_SIZE);
	if (pp_compat_is_empty(pte))
		return unreadable(PP_PAGE_EMPTY);
	return translate_absent(softleaf_from_pte(pte), address, PAGE_SIZE);
}

static unsigned int table_index(unsigned long address)
{
	return (address >> PMD_SHIFT) % PP_RECENT_TABLES;
}

static struct translation translate_pmd(struct pp_user_memory *memory, pmd_t pmd,
					unsigned long address)
{
	unsigned int index = table_index(address);

	if (pmd_none(pmd))
		return unreadable(PP_PAGE_REFUSED);
	if (!pmd_present(pmd))
		return translate_absent(softleaf_from_pmd(pmd), address, PMD_SIZE);
	if (pp_compat_is_huge(pmd_val(pmd)))
		return translate_present(__pte(pmd_val(pmd)), address, PMD_SIZE);
	memory->tables[index] = pte_offset_kernel(&pmd, 0);
	if (PP_COMPAT_TABLES_STAY)
		memory->table_tags[index] = address | ~PMD_MASK;
	return translate_pte(memory->tables[index], address);
}

/* Each entry is read once, since another CPU may be changing it. */
static struct translation translate(struct pp_user_memory *memory, unsigned long address)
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
	return translate_pmd(memory, READ_ONCE(*pmd_offset_lockless(pudp, pud, address)), address);
}

/*
 * Skips the upper levels if a neighbour of @address has been looked up. A table is remembered only
 * where it cannot be freed while interrupts stay off. It may have been unlinked, so a check for a
 * change needs translate().
 */
static __always_inline struct translation translate_nearby(struct pp_user_memory *memory,
							   unsigned long address)
{
	unsigned int index = table_index(address);

	if (memory->table_tags[index] == (address | ~PMD_MASK))
		return translate_pte(memory->tables[index], address);
	return translate(memory, address);
}

/*
 * Reads through the kernel's direct mapping, which leaves the NUMA hint or the migration
 * undisturbed. No reference to the page is taken, since dropping one could free the page, which
 * takes locks. Instead, the bytes are kept only if the address still maps to the same page
 * afterwards.
 */
static bool read_hidden(struct pp_user_memory *memory, struct page *page, void *to,
			unsigned long from, unsigned long size)
{
	bool copied =
		!pp_compat_is_device_page(page) &&
		!copy_from_kernel_nofault(to, page_address(page) + offset_in_page(from), size);

	/* Read the bytes before rechecking the tables, which change before a page is freed. */
	smp_rmb();
	if (copied && translate(memory, from).page == page)
		return true;
	memset(to, 0, size);
	return false;
}

/* Retries once, since a page can become hidden, or finish migrating, between look-up and read. */
static enum pp_page_state read_again(struct pp_user_memory *memory, void *to, unsigned long from,
				     unsigned long size)
{
	struct translation found = translate(memory, from);

	if (found.state != PP_PAGE_READABLE)
		return found.state;
	if (found.hidden || found.old ? read_hidden(memory, found.page, to, from, size)
				      : pp_arch_read_user(to, from, size))
		return PP_PAGE_READABLE;
	return PP_PAGE_REFUSED;
}

enum pp_page_state pp_user_memory_read(struct pp_user_memory *memory, void *to, unsigned long from,
				       unsigned long size)
{
	const unsigned long in_place = from | ~PAGE_MASK, hidden = (from & PAGE_MASK) + 1;
	unsigned int index = pp_recent_index(from);
	unsigned long tag = memory->tags[index];

	if (tag != in_place && tag != hidden) {
		struct translation found = translate_nearby(memory, from);

		if (found.state != PP_PAGE_READABLE)
			return found.state;
		tag = found.hidden ? hidden : in_place;
		memory->hidden[index] = found.page;
	}
	if (tag == hidden ? read_hidden(memory, memory->hidden[index], to, from, size)
			  : pp_arch_read_user(to, from, size)) {
		memory->tags[index] = tag;
		memory->is_active |= tag == in_place;
		return PP_PAGE_READABLE;
	}
	memory->tags[index] = 0;
	return read_again(memory, to, from, size);
}

bool pp_user_memory_prepare(struct pp_user_memory *memory, unsigned long from, unsigned long size)
{
	unsigned long *tag = &memory->tags[pp_recent_index(from)];
	struct translation found;

	if (!memory->is_active || from < PAGE_SIZE || offset_in_page(from) + size > PAGE_SIZE ||
	    *tag == (from & PAGE_MASK) + 1)
		return false;
	found = translate_nearby(memory, from);
	if (found.state != PP_PAGE_READABLE || found.hidden || found.old)
		return false;
	*tag = from | ~PAGE_MASK;
	return true;
}

unsigned long pp_user_memory_read_pages(struct pp_user_memory *memory, void *to, unsigned long from,
					unsigned long size)
{
	unsigned long done = 0;

	while (done < size &&
	       (memory->tags[pp_recent_index(from + done)] == ((from + done) | ~PAGE_MASK) ||
		pp_user_memory_prepare(memory, from + done, 1)))
		done += PAGE_SIZE - offset_in_page(from + done);
	done = min(done, size);
	return done && pp_arch_read_user(to, from, done) ? done : 0;
}
