// SPDX-License-Identifier: Apache-2.0
#include "fleet.h"

#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <time.h>
#include <unistd.h>

#include "recording.h"

#define LEAST_SAMPLES 500 /* a program with fewer is the shell, or the like */

static const char *map_recording(const struct fleet *fleet, size_t *size)
{
	int fd = open(fleet->path, O_RDONLY | O_CLOEXEC);
	const char *bytes = fd < 0 ? NULL : map_file(fd, size);

	if (!bytes)
		err(EXIT_FAILURE, "%s", fleet->path);
	close(fd);
	return bytes;
}

static struct program *program_of(struct fleet *fleet, uint64_t pid)
{
	for (size_t i = fleet->programs.len; i--;) {
		if (fleet->programs.at[i].pid == pid)
			return &fleet->programs.at[i];
	}
	return NULL;
}

/* The guest ran this machine's files, under other numbers. */
static struct map_entry mapping_of(const struct recorded *entry)
{
	struct stat status = { 0 };

	stat(entry->text, &status);
	return (struct map_entry){
		entry->start,
		entry->end,
		entry->offset,
		{ status.st_ino, 0, major(status.st_dev), minor(status.st_dev), true },
		xasprintf("%s", entry->text),
	};
}

static void read_programs(struct fleet *fleet)
{
	size_t size, kept = 0;
	const char *bytes = map_recording(fleet, &size);

	for (size_t at = 0; at < size; at += ((const struct pyroprof_record *)(bytes + at))->size) {
		const struct pyroprof_sample *sample = (const void *)(bytes + at);
		const struct recorded *entry = (const void *)sample;
		struct program *program;

		if (entry->record.type == RECORDED_EXEC) {
			vec_push(&fleet->programs, { .pid = entry->pid });
			program = &fleet->programs.at[fleet->programs.len - 1];
			memcpy(program->name, entry->text, COMM_SIZE);
		} else if (entry->record.type == RECORDED_MAPPING) {
			if ((program = program_of(fleet, entry->pid)))
				vec_push(&program->mappings, mapping_of(entry));
		} else if ((program = program_of(fleet, sample->pid))) {
			vec_push(&program->samples, at);
		}
	}
	munmap((void *)bytes, size);
	vec_for_each(program, &fleet->programs) {
		if (program->samples.len >= LEAST_SAMPLES)
			fleet->programs.at[kept++] = *program;
	}
	fleet->programs.len = kept;
	if (!kept)
		errx(EXIT_FAILURE, "%s has no program with enough samples", fleet->path);
}

static void find_kernel(struct fleet *fleet)
{
	FILE *names = fopen("/proc/kallsyms", "re");
	char line[1024];

	while (names && !fleet->kernel_size && fgets(line, sizeof(line), names)) {
		if (strstr(line, " _stext\n"))
			fleet->kernel_text = strtoull(line, NULL, 16);
		if (strstr(line, " _etext\n"))
			fleet->kernel_size = strtoull(line, NULL, 16) - fleet->kernel_text;
	}
	if (!fleet->kernel_size)
		errx(EXIT_FAILURE, "/proc/kallsyms hides its addresses (run as root)");
	fclose(names);
}

void fleet_read(struct fleet *fleet, const char *text)
{
	unsigned int *const numbers[] = { &fleet->cpus, &fleet->processes, &fleet->containers,
					  &fleet->variants, &fleet->seconds };

	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++) {
		*numbers[i] = strtoul(text, (char **)&text, 10);
		if (!*numbers[i])
			errx(EXIT_FAILURE, "give CPUS PROCESSES CONTAINERS VARIANTS SECONDS PATH");
	}
	fleet->path = text + 1;
	read_programs(fleet);
	find_kernel(fleet);
}

/* Returns NULL if it is full. */
static void *reserve(const struct rings *rings, struct pyroprof_ring_header *ring, uint32_t size,
		     uint64_t *head)
{
	char *data = (char *)ring + getpagesize();
	uint32_t offset = ring->head % rings->size;
	uint32_t padding = size > rings->size - offset ? rings->size - offset : 0;

	*head = ring->head + padding + size;
	if (*head - __atomic_load_n(&ring->tail, __ATOMIC_ACQUIRE) > rings->size)
		return NULL;
	if (!padding)
		return data + offset;
	*(struct pyroprof_record *)(data + offset) = (struct pyroprof_record){ .size = padding };
	return data;
}

/* The guest's kernel frames move into this kernel's text. A variant has a leaf of its own there. */
static void disguise(const struct fleet *fleet, struct pyroprof_sample *sample,
		     unsigned int process, unsigned int variant)
{
	uint64_t *frames;

	sample->pid = sample->tid = FIRST_PID + process;
	sample->cgroup = 1 + process % fleet->containers;
	sample->stride = 1;
	sample->runtime = 0;
	if (variant && !sample->kernel_frames.size) {
		sample->kernel_frames = (struct pyroprof_span){ sample->record.size, WORD_SIZE };
		sample->record.size += WORD_SIZE;
	}
	frames = (uint64_t *)((char *)sample + sample->kernel_frames.offset);
	for (size_t i = 0; i < sample->kernel_frames.size / WORD_SIZE; i++)
		frames[i] = fleet->kernel_text +
			    (variant && !i ? variant * KIB : frames[i]) % fleet->kernel_size;
}

static void tick(const struct fleet *fleet, const struct rings *rings, const char *recording,
		 struct pyroprof_ring_header *ring)
{
	unsigned int process = random() % fleet->processes, variant = random() % fleet->variants;
	const struct program *program = fleet_program(fleet, process);
	const struct pyroprof_sample *made =
		(const void *)(recording + program->samples.at[random() % program->samples.len]);
	uint32_t size = made->record.size + (variant && !made->kernel_frames.size ? WORD_SIZE : 0);
	uint64_t head;
	struct pyroprof_sample *sample = reserve(rings, ring, size, &head);

	if (!sample) {
		rings->counters[PYROPROF_COUNT_DROP_RING_FULL]++;
		rings->counters[PYROPROF_COUNT_DROPPED_NS] += rings->period_ns;
		return;
	}
	memcpy(sample, made, made->record.size);
	disguise(fleet, sample, process, variant);
	sample->time = now_ns();
	sample->weight = rings->period_ns;
	__atomic_store_n(&ring->head, head, __ATOMIC_RELEASE);
	rings->counters[PYROPROF_COUNT_SAMPLES]++;
	if (head - ring->tail >= rings->watermark)
		eventfd_write(rings->doorbell, 1);
}

void fleet_run(const struct fleet *fleet, const struct rings *rings)
{
	VEC(struct pyroprof_ring_header *) headers = { 0 };
	size_t size;
	const char *recording = map_recording(fleet, &size);
	uint64_t start = now_ns();

	vec_for_each(fd, &rings->fds)
		vec_push(&headers, mmap(NULL, getpagesize() + rings->size, PROT_READ | PROT_WRITE,
					MAP_SHARED, *fd, 0));
	for (uint64_t at = start; at < start + fleet->seconds * NS_PER_SEC;
	     at += rings->period_ns) {
		const struct timespec due = { (time_t)(at / NS_PER_SEC), (long)(at % NS_PER_SEC) };

		clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, NULL);
		vec_for_each(header, &headers)
			tick(fleet, rings, recording, *header);
	}
	vec_free(&headers);
}
