// SPDX-License-Identifier: GPL-2.0-only
#include "memory.h"

#include <linux/vmalloc.h>

#include "compat/memory.h"

static void free_chained(struct page *page)
{
	while (page) {
		struct page *next = (struct page *)page_private(page);

		set_page_private(page, 0);
		__free_page(page);
		page = next;
		cond_resched();
	}
}

/* Built on vmap(), since no exported vmalloc() takes a node, GFP flags and VM_USERMAP together. */
void *pp_memory_alloc(size_t size, int node)
{
	unsigned int count = DIV_ROUND_UP(size, PAGE_SIZE), i;
	struct page **pages = vmalloc(count * sizeof(*pages));
	void *memory = NULL;

	if (!pages)
		return NULL;
	for (i = 0; i < count && !fatal_signal_pending(current); i++) {
		pages[i] = alloc_pages_node(node, PP_GFP_SESSION | __GFP_ZERO, 0);
		if (!pages[i])
			break;
		cond_resched();
	}
	if (i == count)
		memory = vmap(pages, count, VM_MAP | VM_USERMAP, PAGE_KERNEL);
	while (!memory && i--)
		__free_page(pages[i]);
	vfree(pages);
	return memory;
}

/* Pages may be freed only after vunmap(), so first link them into a list through page_private(). */
void pp_memory_free(void *memory, size_t size)
{
	struct page *last = NULL;
	size_t offset;

	if (!memory)
		return;
	for (offset = 0; offset < size; offset += PAGE_SIZE) {
		struct page *page = vmalloc_to_page(memory + offset);

		set_page_private(page, (unsigned long)last);
		last = page;
	}
	vunmap(memory);
	free_chained(last);
}
