// SPDX-License-Identifier: Apache-2.0
/*
 * Go's frames are native, so unwind/go_*.c unwinds them and binary/pclntab.c names them. Go's
 * walker gives only pprof labels and the stack that a thread has switched away from.
 */
#include "lang/runtime.h"

const struct runtime go_runtime = { 0 };
