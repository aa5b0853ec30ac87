// SPDX-License-Identifier: Apache-2.0
#include "source/streams.h"

#include <sys/epoll.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/log.h"

unsigned int cpu_count(void)
{
	return (unsigned int)sysconf(_SC_NPROCESSORS_CONF);
}

struct stream *streams_map(struct streams *streams, int fd, size_t size, off_t offset)
{
	size_t page = getpagesize();
	uint8_t *map = mmap(NULL, page + size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, offset);
	struct stream *stream;

	if (map == MAP_FAILED)
		return NULL;
	stream = xzalloc(sizeof(*stream));
	stream->map = map;
	stream->map_size = page + size;
	stream->data = map + page;
	stream->size = size;
	vec_push(&streams->all, stream);
	return stream;
}

static void stream_free(struct stream *stream)
{
	munmap(stream->map, stream->map_size);
	vec_free(&stream->unwrapped);
	free(stream);
}

void streams_watch(struct streams *streams, int fd)
{
	/* Edge-triggered, since the descriptor of an exited task stays readable for ever. */
	struct epoll_event event = { .events = EPOLLIN | EPOLLET };

	epoll_ctl(streams->epoll_fd, EPOLL_CTL_ADD, fd, &event);
}

bool streams_have_sideband(const struct streams *streams)
{
	vec_for_each(at, &streams->all) {
		const struct stream *stream = *at;

		if (stream->gap_below &&
		    __atomic_load_n(stream->shared_head, __ATOMIC_RELAXED) != stream->tail)
			return true;
	}
	return false;
}

static void consume(struct stream *stream)
{
	stream->tail += stream->event_size;
	__atomic_store_n(stream->shared_tail, stream->tail, __ATOMIC_RELEASE);
}

/* Decodes the next event. Returns whether there is one whose time is at most @until. */
static bool peek(struct stream *stream, uint64_t until)
{
	while (stream->tail != stream->head) {
		stream->event.type = EVENT_NONE;
		stream->event_size = stream->decode(stream);
		if (!stream->event_size || stream->event_size > stream->head - stream->tail) {
			log_warning("a ring holds a corrupt record, so its contents are skipped");
			stream->event.type = EVENT_GAP;
			stream->event_size = stream->head - stream->tail;
		}
		if (stream->event.type != EVENT_NONE)
			return stream->event.time <= until;
		consume(stream);
	}
	if (!stream->overflowed)
		return false;

	/* The kernel reports a loss only with its next record, which samples may well precede. */
	stream->overflowed = false;
	stream->event.type = EVENT_GAP;
	stream->event_size = 0;
	return true;
}

static void sift_down(struct streams *streams, size_t at)
{
	struct stream **heap = streams->heap.at;

	for (size_t child; (child = 2 * at + 1) < streams->heap.len; at = child) {
		struct stream *parent = heap[at];

		if (child + 1 < streams->heap.len &&
		    heap[child + 1]->event.time < heap[child]->event.time)
			child++;
		if (parent->event.time <= heap[child]->event.time)
			break;
		heap[at] = heap[child];
		heap[child] = parent;
	}
}

static void fill_heap(struct streams *streams, uint64_t until)
{
	for (size_t i = streams->all.len; i--;) {
		struct stream *stream = streams->all.at[i];

		stream->head = __atomic_load_n(stream->shared_head, __ATOMIC_ACQUIRE);
		stream->overflowed |=
			stream->head - stream->tail + stream->gap_below > stream->size;
		if (stream->retired && stream->head == stream->tail) {
			streams->all.at[i] = streams->all.at[--streams->all.len];
			stream_free(stream);
		} else if (peek(stream, until)) {
			vec_push(&streams->heap, stream);
		}
	}
	for (size_t i = streams->heap.len / 2; i--;)
		sift_down(streams, i);
}

/*
 * @until was read before any head. So whatever a delivered event depends on, such as the mapping
 * that a sample ran in, was already in its own ring.
 */
void streams_drain(struct streams *streams, uint64_t until, event_handler *handler, void *context)
{
	fill_heap(streams, until);
	while (streams->heap.len) {
		struct stream *oldest = streams->heap.at[0];

		handler(context, &oldest->event);
		consume(oldest);
		if (!peek(oldest, until))
			streams->heap.at[0] = streams->heap.at[--streams->heap.len];
		sift_down(streams, 0);
	}
}

void streams_truncate(struct streams *streams, size_t count)
{
	while (streams->all.len > count)
		stream_free(streams->all.at[--streams->all.len]);
}

void streams_clear(struct streams *streams)
{
	streams_truncate(streams, 0);
	vec_free(&streams->all);
	vec_free(&streams->heap);
}
