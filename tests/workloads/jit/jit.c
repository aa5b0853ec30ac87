// SPDX-License-Identifier: Apache-2.0
/*
 * Usage: jit map|dump|none ROUNDS. Each round writes a function over one of three before it, tells
 * perf of it, and runs it for 100 ms under its name. Every other one makes no frame.
 */
#include <elf.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "../spin.h"

#define SLOT 64
#define NAME_SIZE 16

/* Both functions count their argument down to 0. Only the first sets up a frame pointer. */
#ifdef __x86_64__
#define MACHINE EM_X86_64
static const char framed[SLOT] = "\x55\x48\x89\xe5\x48\xff\xcf\x75\xfb\x5d\xc3";
static const char bare[SLOT] = "\x48\xff\xcf\x75\xfb\xc3";
#else
#define MACHINE EM_AARCH64
static const uint32_t framed[SLOT] = { 0xa9bf7bfd, 0x910003fd, 0xf1000400,
				       0x54ffffe1, 0xa8c17bfd, 0xd65f03c0 };
static const uint32_t bare[SLOT] = { 0xf1000400, 0x54ffffe1, 0xd65f03c0 };
#endif

static uint64_t now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000000000ULL + time.tv_nsec;
}

static FILE *open_dump(void)
{
	const struct {
		uint32_t magic, version, size, machine, padding, pid;
		uint64_t time, flags;
	} header = { 0x4a695444, 1, sizeof(header), MACHINE, 0, getpid(), now(), 0 };
	char path[32];
	FILE *file;

	snprintf(path, sizeof(path), "/tmp/jit-%d.dump", getpid());
	file = fopen(path, "w+");
	if (!file || !fwrite(&header, sizeof(header), 1, file) || fflush(file) ||
	    mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, fileno(file), 0) == MAP_FAILED)
		abort();
	return file;
}

/* The records say that the code was made in the last slot, and then moved. */
static void write_records(FILE *file, const char *name, const char *spare, const char *code)
{
	uint64_t ids = (uint64_t)getpid() << 32 | getpid(), from = (uintptr_t)spare;
	const uint64_t load[] = {
		(56ULL + NAME_SIZE + SLOT) << 32, now(), ids, from, from, SLOT, 0
	};
	const uint64_t move[] = { 64ULL << 32 | 1, now(), ids, (uintptr_t)code, from,
				  (uintptr_t)code, SLOT,  0 };

	fwrite(load, sizeof(load), 1, file);
	fwrite(name, NAME_SIZE, 1, file);
	fwrite(code, SLOT, 1, file);
	fwrite(move, sizeof(move), 1, file);
}

FRAME void run(void (*code)(long))
{
	for (double end = cpu_ms() + 100; cpu_ms() < end;)
		code(500000);
}

int main(int argc, char **argv)
{
	char *slots = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC,
			   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	bool is_dump = argc == 3 && !strcmp(argv[1], "dump");
	FILE *file = is_dump ? open_dump() : NULL;
	char name[32];

	snprintf(name, sizeof(name), "/tmp/perf-%d.map", getpid());
	if (argc == 3 && !strcmp(argv[1], "map"))
		file = fopen(name, "a");
	puts("ready");
	fflush(stdout);
	getchar();
	for (long round = 0; argc == 3 && round < (long)number(argv[2]); round++) {
		char *code = memcpy(slots + round % 3 * SLOT, round % 2 ? bare : framed, SLOT);

		__builtin___clear_cache(code, code + SLOT);
		snprintf(name, sizeof(name), "Made%ld", 10000 + round);
		if (is_dump)
			write_records(file, name, slots + 4096 - SLOT, code);
		else if (file)
			fprintf(file, "%lx %x %s\n", (unsigned long)code, SLOT, name);
		fflush(file);
		prctl(PR_SET_NAME, name);
		run((void (*)(long))code);
	}
	usleep(500000);
	return 0;
}
