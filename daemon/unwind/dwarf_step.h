/* SPDX-License-Identifier: Apache-2.0 */
/* The slow way to a caller, for frames that DWARF expressions describe. Drain thread. */
#pragma once

#include <elfutils/libdw.h>

#include "model/event.h"

/* Returns false if the CFA or the return address cannot be had. */
bool dwarf_step(Dwarf_Frame *frame, const struct sample *sample, struct registers *registers);
