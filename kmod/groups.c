// SPDX-License-Identifier: GPL-2.0-only
#include "groups.h"

#include <linux/hash.h>
#include <linux/slab.h>
#include <linux/vmalloc.h>
#include <uapi/pyroprof.h>

#include "budget.h"
#include "compat/cgroup.h"

/* An id may be in any slot of one bucket, so a search is bounded and a removal leaves no mark. */
#define BUCKET_BITS 9
#define BUCKET_SIZE (PYROPROF_TRACKED_CGROUPS >> BUCKET_BITS)

#define UNRULED U32_MAX

static struct pp_group *bucket_of(struct pp_groups *groups, u64 id)
{
	return groups->slots + hash_64(id, BUCKET_BITS) * BUCKET_SIZE;
}

static void empty(struct pp_group *group)
{
	WRITE_ONCE(group->cgroup, NULL);
	WRITE_ONCE(group->stride, UNRULED);
	WRITE_ONCE(group->types, U32_MAX);
	atomic64_set(&group->copied, 0);
	atomic64_set(&group->skipped, 0);
	/* Pairs with the cmpxchg in claim(): the next owner finds the slot clean. */
	atomic64_set_release(&group->id, 0);
}

int pp_groups_configure(struct pp_groups *groups, u32 tracking)
{
	unsigned int i;

	if (tracking && !groups->slots) {
		groups->slots = vzalloc(sizeof(struct pp_group[PYROPROF_TRACKED_CGROUPS]));
		if (!groups->slots)
			return -ENOMEM;
		for (i = 0; i < PYROPROF_TRACKED_CGROUPS; i++)
			empty(&groups->slots[i]);
	}
	groups->tracking = tracking;
	return 0;
}

void pp_groups_uninit(struct pp_groups *groups)
{
	unsigned int i;

	for (i = 0; groups->slots && i < PYROPROF_TRACKED_CGROUPS; i++) {
		if (groups->slots[i].cgroup)
			pp_compat_cgroup_put(groups->slots[i].cgroup);
	}
	vfree(groups->slots);
}

/* The first slot with @id after @from, which is NULL to start with. */
static struct pp_group *next_with(struct pp_groups *groups, u64 id, struct pp_group *from)
{
	struct pp_group *bucket, *group;

	if (!groups->slots || !id)
		return NULL;
	bucket = bucket_of(groups, id);
	for (group = from ? from + 1 : bucket; group < bucket + BUCKET_SIZE; group++) {
		/* Through claim()'s cmpxchg, pairs with empty(): no former stride is seen. */
		if (atomic64_read_acquire(&group->id) == id)
			return group;
	}
	return NULL;
}

/* Two CPUs may each claim a slot for one id, if control empties one between their searches. */
#define for_each_group(group, groups, id) \
	for ((group) = NULL; ((group) = next_with(groups, id, group));)

bool pp_groups_admit(struct pp_groups *groups, struct task_struct *task,
		     enum pyroprof_record_type type, u64 *dice, struct pp_membership *member)
{
	struct pp_group *group;
	u32 stride;

	*member = (struct pp_membership){ .stride = 1 };
	if (!groups->tracking)
		return true;
	member->cgroup = pp_compat_task_cgroup(task, &member->id);
	group = next_with(groups, member->id, NULL);
	stride = group ? READ_ONCE(group->stride) : UNRULED;
	if (stride == UNRULED) {
		member->withheld = groups->tracking == PYROPROF_TRACK_WITHHOLD && member->cgroup;
		return true;
	}
	if (type == PYROPROF_RECORD_CPU_SAMPLE)
		member->stride = stride;
	/* Every Nth tick would keep meeting the same phase of periodic work. */
	if (stride && READ_ONCE(group->types) & PYROPROF_TYPE(type) &&
	    !reciprocal_scale(pp_roll(dice) >> 32, member->stride))
		return true;
	if (type != PYROPROF_RECORD_CPU_SAMPLE)
		return false;
	atomic64_inc(&group->skipped);
	return false;
}

/*
 * The slot comes before the reference, so that the sample path never has one to put. Returns NULL
 * if the bucket is full; the reader then has an id with no path.
 */
static struct pp_group *claim(struct pp_groups *groups, const struct pp_membership *member)
{
	struct pp_group *bucket = bucket_of(groups, member->id), *group;

	for (group = bucket; group < bucket + BUCKET_SIZE; group++) {
		u64 owner =
			atomic64_read(&group->id) ?: atomic64_cmpxchg(&group->id, 0, member->id);

		if (owner == member->id)
			return group;
		if (owner)
			continue;
		if (!pp_compat_cgroup_tryget(member->cgroup)) {
			empty(group);
			return NULL;
		}
		/* Pairs with held(): control owns the reference from here on. */
		smp_store_release(&group->cgroup, member->cgroup);
		return group;
	}
	return NULL;
}

/* The slot is looked up again, since control may have emptied it while the stack was copied. */
enum pp_holding pp_groups_note_sample(struct pp_groups *groups, const struct pp_membership *member)
{
	struct pp_group *known = next_with(groups, member->id, NULL), *group;

	if (!member->cgroup)
		return PP_HOLDING_AS_BEFORE;
	group = known ?: claim(groups, member);
	if (!group)
		return PP_HOLDING_FAILED;
	atomic64_inc(member->withheld ? &group->skipped : &group->copied);
	return known ? PP_HOLDING_AS_BEFORE : PP_HOLDING_BEGUN;
}

/* A slot with no cgroup yet still belongs to the CPU that is claiming it. */
static struct cgroup *held(struct pp_group *group, u64 id)
{
	/* Pairs with the release in claim(). */
	struct cgroup *cgroup = smp_load_acquire(&group->cgroup);

	/* That CPU may have given the slot up since it was found, and another have taken it. */
	return cgroup && atomic64_read(&group->id) == id ? cgroup : NULL;
}

int pp_groups_describe(struct pp_groups *groups, u64 id, struct sk_buff *reply)
{
	struct pyroprof_cgroup_state state = {};
	struct cgroup *cgroup = NULL;
	struct pp_group *group;
	char *path;
	int err;

	for_each_group(group, groups, id) {
		cgroup = cgroup ?: held(group, id);
		state.copied += atomic64_read(&group->copied);
		state.skipped += atomic64_read(&group->skipped);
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

int pp_groups_rule(struct pp_groups *groups, u64 id, u32 stride, u32 types)
{
	struct pp_group *group;
	int err = -ENOENT;

	for_each_group(group, groups, id) {
		if (!held(group, id))
			continue;
		WRITE_ONCE(group->types, types);
		WRITE_ONCE(group->stride, stride);
		err = 0;
	}
	return err;
}

int pp_groups_forget(struct pp_groups *groups, u64 id)
{
	struct pp_group *group;
	int err = -ENOENT;

	for_each_group(group, groups, id) {
		struct cgroup *cgroup = held(group, id);

		if (!cgroup)
			continue;
		empty(group);
		pp_compat_cgroup_put(cgroup);
		err = 0;
	}
	return err;
}
