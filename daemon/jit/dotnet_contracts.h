/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Finds .NET's code by the data descriptor that the runtime publishes for debuggers. It has what
 * that takes from .NET 10 on. The scout's thread.
 */
#pragma once

#include "jit/framed.h"

/* NULL if there is no descriptor at @address, or none with contracts that are known here. */
struct contracts *contracts_open(struct jit *jit, uint64_t address);

struct code_found contracts_find(struct jit *jit, const struct contracts *contracts,
				 const struct trip *trip, uint64_t pc);
