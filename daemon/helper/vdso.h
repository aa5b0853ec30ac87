/* SPDX-License-Identifier: Apache-2.0 */
/* The vDSO of 32-bit processes, which only they have mapped. It may hang. Helper only. */
#pragma once

#include "model/helper_protocol.h"

static inline bool vdso_is_32bit(const struct helper_request *request)
{
	return request->kind == BINARY_VDSO && request->locator.start <= UINT32_MAX;
}

/* Returns a scratch file with a copy of it, or -1. */
int vdso_copy(const struct file_locator *locator, struct error *error);
