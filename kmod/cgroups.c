// SPDX-License-Identifier: GPL-2.0-only
#include "cgroups.h"

#include <linux/hash.h>
#include <linux/slab.h>
#include <linux/vmalloc.h>
#include <uapi/pyroprof.h>

#include "budget.h"
#include "compat/cgroup.h"

/* An id may be in any slot of its bucket, so a search is bounded and needs no tombstones. */
#define BUCKET_BITS 9
#define BUCKET_SIZE (PYROPROF_TRACKED_CGROUPS >> BUCKET_BITS)

#define DIVISOR_UNSET U32_MAX

static struct pp_cgroup_slot *bucket_of(struct pp_cgroups *cgroups, u64 id)
{
	return cgroups->slots + hash_64(id, BUCKET_BITS) * BUCKET_SIZE;
}

static void empty(struct pp_cgroup_slot *slot)
{
	WRITE_ONCE(slot->cgroup, NULL);
	WRITE_ONCE(slot->divisor, DIVISOR_UNSET);
	WRITE_ONCE(slot->types, U32_MAX);
	atomic64_set(&slot->copied, 0);
	atomic64_set(&slot->skipped, 0);
	/* Pairs with the cmpxchg in claim(): the next owner finds the slot clean. */
	atomic64_set_release(&slot->id, 0);
}

int pp_cgroups_configure(struct pp_cgroups *cgroups, u32 tracking)
{
	unsigned int i;

	if (tracking && !cgroups->slots) {
		cgroups->slots = vzalloc(sizeof(struct pp_cgroup_slot[PYROPROF_TRACKED_CGROUPS]));
		if (!cgroups->slots)
			return -ENOMEM;
		for (i = 0; i < PYROPROF_TRACKED_CGROUPS; i++)
			empty(&cgroups->slots[i]);
	}
	cgroups->tracking = tracking;
	return 0;
}

void pp_cgroups_uninit(struct pp_cgroups *cgroups)
{
	unsigned int i;

	for (i = 0; cgroups->slots && i < PYROPROF_TRACKED_CGROUPS; i++) {
		if (cgroups->slots[i].cgroup)
			pp_compat_cgroup_put(cgroups->slots[i].cgroup);
	}
	vfree(cgroups->slots);
}

/* Returns the next slot after @from that has @id. Pass NULL for the first. */
static struct pp_cgroup_slot *next_with(struct pp_cgroups *cgroups, u64 id,
					struct pp_cgroup_slot *from)
{
	struct pp_cgroup_slot *bucket, *slot;

	if (!cgroups->slots || !id)
		return NULL;
	bucket = bucket_of(cgroups, id);
	for (slot = from ? from + 1 : bucket; slot < bucket + BUCKET_SIZE; slot++) {
		/* Pairs with empty(), by way of claim(): the last owner's divisor is not seen. */
		if (atomic64_read_acquire(&slot->id) == id)
			return slot;
	}
	return NULL;
}

/* An id can have two slots, if two CPUs claim it while a command empties a slot in its bucket. */
#define for_each_slot(slot, cgroups, id) \
	for ((slot) = NULL; ((slot) = next_with(cgroups, id, slot));)

bool pp_cgroups_admit(struct pp_cgroups *cgroups, struct task_struct *task, u32 type, u64 *rng,
		      struct pp_task_cgroup *member)
{
	bool is_tick = type == PYROPROF_TYPE(PYROPROF_RECORD_CPU_SAMPLE);
	struct pp_cgroup_slot *slot;
	u32 divisor;

	*member = (struct pp_task_cgroup){ .divisor = 1 };
	if (!cgroups->tracking)
		return true;
	member->cgroup = pp_compat_task_cgroup(task, &member->id);
	slot = next_with(cgroups, member->id, NULL);
	divisor = slot ? READ_ONCE(slot->divisor) : DIVISOR_UNSET;
	if (divisor == DIVISOR_UNSET) {
		member->withheld = cgroups->tracking == PYROPROF_TRACK_WITHHOLD && member->cgroup;
		return true;
	}
	if (is_tick)
		member->divisor = divisor;
	/* Choose at random, since taking every Nth tick could stay in phase with periodic work. */
	if (divisor && READ_ONCE(slot->types) & type &&
	    !reciprocal_scale(pp_random(rng) >> 32, member->divisor))
		return true;
	if (!is_tick)
		return false;
	atomic64_inc(&slot->skipped);
	return false;
}

void pp_cgroups_renew(struct task_struct *task, struct pp_task_cgroup *member)
{
	u64 id = 0;
	struct cgroup *cgroup = task && member->cgroup ? pp_compat_task_cgroup(task, &id) : NULL;

	member->cgroup = id == member->id ? cgroup : NULL;
}

/*
 * Claims the slot before it takes the reference, so that the sample path never has to drop a
 * reference. Returns NULL if the bucket is full. The reader then sees an id with no path.
 */
static struct pp_cgroup_slot *claim(struct pp_cgroups *cgroups, const struct pp_task_cgroup *member)
{
	struct pp_cgroup_slot *bucket = bucket_of(cgroups, member->id), *slot;

	for (slot = bucket; slot < bucket + BUCKET_SIZE; slot++) {
		u64 owner = atomic64_read(&slot->id) ?: atomic64_cmpxchg(&slot->id, 0, member->id);

		if (owner == member->id)
			return slot;
		if (owner)
			continue;
		if (!pp_compat_cgroup_tryget(member->cgroup)) {
			empty(slot);
			return NULL;
		}
		/* Pairs with held(). Netlink commands own the reference from now on. */
		smp_store_release(&slot->cgroup, member->cgroup);
		return slot;
	}
	return NULL;
}

/* Looks the slot up again, since a command may have emptied it while the stack was being copied. */
enum pp_tracking pp_cgroups_note_sample(struct pp_cgroups *cgroups,
					const struct pp_task_cgroup *member)
{
	struct pp_cgroup_slot *known = next_with(cgroups, member->id, NULL), *slot;

	if (!member->cgroup)
		return PP_TRACKING_UNCHANGED;
	slot = known ?: claim(cgroups, member);
	if (!slot)
		return PP_TRACKING_FAILED;
	atomic64_inc(member->withheld ? &slot->skipped : &slot->copied);
	return known ? PP_TRACKING_UNCHANGED : PP_TRACKING_BEGUN;
}

/* Returns the slot's cgroup, or NULL while the CPU that is claiming the slot still owns it. */
static struct cgroup *held(struct pp_cgroup_slot *slot, u64 id)
{
	/* Pairs with the release in claim(). */
	struct cgroup *cgroup = smp_load_acquire(&slot->cgroup);

	/* The claim may have failed since the search, and another id have taken the slot. */
	return cgroup && atomic64_read(&slot->id) == id ? cgroup : NULL;
}

int pp_cgroups_describe(struct pp_cgroups *cgroups, u64 id, struct sk_buff *reply)
{
	struct pyroprof_cgroup_state state = {};
	struct cgroup *cgroup = NULL;
	struct pp_cgroup_slot *slot;
	char *path;
	int err;

	for_each_slot(slot, cgroups, id) {
		cgroup = cgroup ?: held(slot, id);
		state.copied += atomic64_read(&slot->copied);
		state.skipped += atomic64_read(&slot->skipped);
	}
	if (!cgroup)
		return -ENOENT;
	path = kzalloc(PYROPROF_MAX_CGROUP_PATH, GFP_KERNEL);
	if (!path)
		return -ENOMEM;
	state.removed = !pp_compat_cgroup_describe(cgroup, path, PYROPROF_MAX_CGROUP_PATH - 1);
	err = nla_put_string(reply, PYROPROF_A_CGROUP_PATH, path)
		      ?: nla_put(reply, PYROPROF_A_CGROUP_STATE, sizeof(state), &state);
	kfree(path);
	return err;
}

int pp_cgroups_set_sampling(struct pp_cgroups *cgroups, u64 id, u32 divisor, u32 types)
{
	struct pp_cgroup_slot *slot;
	int err = -ENOENT;

	for_each_slot(slot, cgroups, id) {
		if (!held(slot, id))
			continue;
		WRITE_ONCE(slot->types, types);
		WRITE_ONCE(slot->divisor, divisor);
		err = 0;
	}
	return err;
}

int pp_cgroups_forget(struct pp_cgroups *cgroups, u64 id)
{
	struct pp_cgroup_slot *slot;
	int err = -ENOENT;

	for_each_slot(slot, cgroups, id) {
		struct cgroup *cgroup = held(slot, id);

		if (!cgroup)
			continue;
		empty(slot);
		pp_compat_cgroup_put(cgroup);
		err = 0;
	}
	return err;
}
