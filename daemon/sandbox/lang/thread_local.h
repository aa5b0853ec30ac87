/* SPDX-License-Identifier: Apache-2.0 */
/* Where glibc and musl keep a file's thread-local storage. Sandbox only. */
#pragma once

#include "sandbox/elf/linkage.h"
#include "sandbox/lang/walker_program.h"

/*
 * Adds steps that put in @slot the sampled thread's own address of the file's thread-local byte at
 * @offset. Returns false, having added none, if the file does not show how.
 */
bool thread_local_find(struct walker_program *steps, uint8_t slot, uint64_t offset);
