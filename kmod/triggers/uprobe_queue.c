// SPDX-License-Identifier: GPL-2.0-only
#include "triggers/uprobe_queue.h"

#include <linux/completion.h>
#include <linux/kref.h>
#include <linux/module.h>
#include <linux/workqueue.h>

#include "compat/genl.h"

#define MAX_PENDING (2 * PYROPROF_MAX_ALLOCATORS)
#define CLOSE_TIMEOUT HZ

/* The workqueue is unbound and private, so that no other work can get stuck behind ours. */
static struct workqueue_struct *workqueue;

struct pp_uprobe_queue {
	/* Only the worker changes this, except for its @watcher pointer. */
	struct pp_probed_files files;
	struct work_struct work;
	struct completion emptied;
	struct kref users; /* the session, and the worker once @closing is set */
	struct mutex lock; /* protects the fields below; never held across a wait */
	struct list_head requests;
	unsigned int pending;
	bool closing;
};

struct request {
	struct list_head link;
	struct net *net;
	u32 port;
	struct nlmsghdr header;
	struct pp_probed_file *probed; /* NULL to remove @id */
	u32 id;
};

/* Does the job of netlink_ack(), which cannot be used since the sender's message is gone. */
static void acknowledge(const struct request *request, int err)
{
	const struct nlmsgerr answer = { .error = err, .msg = request->header };
	struct sk_buff *message;
	struct nlmsghdr *header;

	if (!err && !(request->header.nlmsg_flags & NLM_F_ACK))
		return;
	/* The allocation must not fail, or the sender would wait forever. */
	message = nlmsg_new(sizeof(answer), GFP_KERNEL | __GFP_NOFAIL);
	header = nlmsg_put(message, request->port, request->header.nlmsg_seq, NLMSG_ERROR,
			   sizeof(answer), NLM_F_CAPPED);
	memcpy(nlmsg_data(header), &answer, sizeof(answer));
	genlmsg_unicast(request->net, message, request->port);
}

static void release(struct kref *users)
{
	struct pp_uprobe_queue *queue = container_of(users, struct pp_uprobe_queue, users);

	mutex_destroy(&queue->lock);
	kfree(queue);
	/*
	 * Dropping the last reference to the module is safe here. If this is the worker, the
	 * module's exit waits for it to return. Otherwise the open file still holds the module.
	 */
	module_put(THIS_MODULE);
}

/*
 * Returns the next request, or NULL. Sets @is_last if the queue is closing, and no later run of the
 * work is pending that could finish the close.
 */
static struct request *pop(struct pp_uprobe_queue *queue, bool *is_last)
{
	struct request *request;

	mutex_lock(&queue->lock);
	request = list_first_entry_or_null(&queue->requests, struct request, link);
	if (request) {
		list_del(&request->link);
		queue->pending--;
	}
	*is_last = queue->closing && !work_pending(&queue->work);
	mutex_unlock(&queue->lock);
	return request;
}

static void run_requests(struct work_struct *work)
{
	struct pp_uprobe_queue *queue = container_of(work, struct pp_uprobe_queue, work);
	struct pp_probed_files *all = &queue->files;
	struct request *request;
	bool is_last;

	while ((request = pop(queue, &is_last))) {
		acknowledge(request, request->probed ? pp_probed_files_add(all, request->probed)
						     : pp_probed_files_remove(all, request->id));
		put_net(request->net);
		kfree(request);
	}
	if (!is_last)
		return;
	pp_probed_files_remove_all(all);
	complete(&queue->emptied);
	kref_put(&queue->users, release);
}

struct pp_uprobe_queue *pp_uprobe_queue_create(struct pp_watcher *watcher)
{
	struct pp_uprobe_queue *queue = kzalloc(sizeof(*queue), GFP_KERNEL);

	if (!queue)
		return NULL;
	__module_get(THIS_MODULE);
	RCU_INIT_POINTER(queue->files.watcher, watcher);
	INIT_LIST_HEAD(&queue->files.list);
	INIT_WORK(&queue->work, run_requests);
	init_completion(&queue->emptied);
	kref_init(&queue->users);
	mutex_init(&queue->lock);
	INIT_LIST_HEAD(&queue->requests);
	return queue;
}

static int append(struct pp_uprobe_queue *queue, struct request *request)
{
	int err = -ENOBUFS;

	mutex_lock(&queue->lock);
	if (queue->pending < MAX_PENDING) {
		get_net(request->net);
		list_add_tail(&request->link, &queue->requests);
		queue->pending++;
		queue_work(workqueue, &queue->work);
		err = 0;
	}
	mutex_unlock(&queue->lock);
	return err;
}

int pp_uprobe_queue_push(struct pp_uprobe_queue *queue, struct genl_info *info,
			 struct pp_probed_file *probed, u32 id)
{
	struct request *request = kmalloc(sizeof(*request), GFP_KERNEL);
	int err = -ENOMEM;

	if (request) {
		*request = (struct request){ .net = genl_info_net(info),
					     .port = info->snd_portid,
					     .header = *info->nlhdr,
					     .probed = probed,
					     .id = id };
		err = append(queue, request);
	}
	if (!err)
		return 0;
	kfree(request);
	if (probed)
		pp_probed_file_free(probed);
	return err;
}

void pp_uprobe_queue_stop(struct pp_uprobe_queue *queue)
{
	RCU_INIT_POINTER(queue->files.watcher, NULL);
	synchronize_rcu();
}

void pp_uprobe_queue_close(struct pp_uprobe_queue *queue)
{
	int changes;

	kref_get(&queue->users);
	mutex_lock(&queue->lock);
	queue->closing = true;
	queue_work(workqueue, &queue->work);
	mutex_unlock(&queue->lock);
	do {
		changes = atomic_read(&queue->files.changes);
	} while (!wait_for_completion_timeout(&queue->emptied, CLOSE_TIMEOUT) &&
		 changes != atomic_read(&queue->files.changes));
	kref_put(&queue->users, release);
}

int pp_uprobe_queues_init(void)
{
	workqueue = alloc_workqueue(KBUILD_MODNAME "-probes", WQ_UNBOUND, 0);
	return workqueue ? 0 : -ENOMEM;
}

void pp_uprobe_queues_uninit(void)
{
	destroy_workqueue(workqueue);
}
