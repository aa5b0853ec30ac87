/* SPDX-License-Identifier: Apache-2.0 */
/* The mapped ring buffers, each in time order, and their merge into one order. Drain thread. */
#pragma once

#include "base/vec.h"
#include "model/event.h"

struct stream {
	void *map;
	size_t map_size;
	const uint64_t *shared_head;
	uint64_t *shared_tail;
	const uint8_t *data;
	size_t size;
	uint64_t head, tail;

	/* Fills @event from the record at @tail, and returns its size, or 0 if it is corrupt. */
	size_t (*decode)(struct stream *stream);
	void *owner;
	const void *context; /* for @decode, where there is no owner */
	struct event event;
	size_t event_size;
	VEC(uint8_t) unwrapped; /* for a record that crosses the ring's end */

	size_t gap_below; /* with less free space, the kernel may have dropped side-band events */
	bool overflowed;
	bool retired; /* no more records will come, so the stream is freed once it is empty */
};

struct streams {
	int epoll_fd;
	VEC(struct stream *) all;
	VEC(struct stream *) heap;
	bool may_lack_tasks; /* some were started while perf's events were being opened */
};

/* Maps a header page and @size bytes, for the caller to set up. Returns NULL with errno set. */
struct stream *streams_map(struct streams *streams, int fd, size_t size, off_t offset);

/* Makes @epoll_fd readable each time that @fd is signalled. */
void streams_watch(struct streams *streams, int fd);

/* Whether a ring of side-band has a record. */
bool streams_have_sideband(const struct streams *streams);

/* Calls @handler for the events up to @until, oldest first. */
void streams_drain(struct streams *streams, uint64_t until, event_handler *handler, void *context);

/* Unmaps all but the first @count rings. A drain reorders them, so none may have run since. */
void streams_truncate(struct streams *streams, size_t count);

/* Unmaps every ring. */
void streams_clear(struct streams *streams);

unsigned int cpu_count(void);
