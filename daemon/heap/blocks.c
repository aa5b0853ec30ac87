// SPDX-License-Identifier: Apache-2.0
#include "heap/blocks.h"

struct allocation_site {
	struct amount amount;
	size_t blocks, size;
	/* The key is all of the rest: after the frames come the labels. */
	struct stack_key key;
	struct owner owner;
	uint32_t labels_size;
	struct frame frames[];
};

struct block {
	uint64_t address, time;
	struct amount amount;
	struct allocation_site *site; /* NULL until its stack is known */
};

#define KEY_OFFSET offsetof(struct allocation_site, key)

static struct allocation_site *intern_site(struct blocks *blocks, const struct trace *trace)
{
	size_t frames_size = trace->key.depth * sizeof(struct frame);
	size_t size = sizeof(struct allocation_site) + frames_size + trace->labels->len;
	struct allocation_site *site = xzalloc(size), *known;

	site->size = size - KEY_OFFSET;
	site->key = trace->key;
	site->key.in_use = true;
	site->owner = trace->owner;
	site->labels_size = trace->labels->len;
	if (frames_size)
		memcpy(site->frames, trace->frames, frames_size);
	memcpy(site->frames + site->key.depth, trace->labels->at, site->labels_size);
	known = table_get(&blocks->sites, (char *)site + KEY_OFFSET, site->size);
	if (known)
		free(site);
	else
		table_put(&blocks->sites, (char *)site + KEY_OFFSET, site->size, site);
	return known ?: site;
}

void blocks_remove(struct blocks *blocks, uint64_t address)
{
	struct block *block = table_remove(&blocks->by_address, &address, sizeof(address));
	struct allocation_site *site = block ? block->site : NULL;

	if (site) {
		site->amount.count -= block->amount.count;
		site->amount.weight -= block->amount.weight;
		if (!--site->blocks)
			free(table_remove(&blocks->sites, (char *)site + KEY_OFFSET, site->size));
	}
	free(block);
}

void blocks_add(struct blocks *blocks, uint64_t address, uint64_t time)
{
	struct block *block = xzalloc(sizeof(*block));

	blocks_remove(blocks, address);
	*block = (struct block){ .address = address, .time = time };
	table_put(&blocks->by_address, &block->address, sizeof(address), block);
}

bool blocks_set_stack(struct blocks *blocks, uint64_t address, uint64_t time,
		      const struct trace *trace, struct amount amount)
{
	struct block *block = table_get(&blocks->by_address, &address, sizeof(address));

	if (!block || block->time != time || block->site)
		return block;
	block->amount = amount;
	block->site = intern_site(blocks, trace);
	block->site->blocks++;
	block->site->amount.count += amount.count;
	block->site->amount.weight += amount.weight;
	return true;
}

void blocks_clear(struct blocks *blocks)
{
	table_free_values(&blocks->by_address);
	table_free_values(&blocks->sites);
}

uint64_t blocks_in_use(const struct blocks *blocks)
{
	const struct allocation_site *site;
	uint64_t bytes = 0;

	table_for_each(site, &blocks->sites)
		bytes += site->amount.weight;
	return bytes;
}

void blocks_report(const struct blocks *blocks, struct interval *interval)
{
	struct allocation_site *site;

	table_for_each(site, &blocks->sites) {
		const packed_pairs labels = { (char *)(site->frames + site->key.depth),
					      site->labels_size, 0 };

		interval_add(interval,
			     &(struct trace){ .key = site->key,
					      .owner = site->owner,
					      .labels = &labels,
					      .frames = site->frames },
			     site->amount);
	}
}

void blocks_mark(const struct blocks *blocks, uint64_t now)
{
	const struct allocation_site *site;

	table_for_each(site, &blocks->sites) {
		for (size_t i = 0; i < site->key.depth; i++)
			file_version_mark(site->frames[i].version, now);
	}
}
