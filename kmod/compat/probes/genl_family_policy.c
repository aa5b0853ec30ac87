// SPDX-License-Identifier: GPL-2.0-only
/* 5.2 moved the policy to the family. */
#include <net/genetlink.h>

size_t probe = offsetof(struct genl_family, policy);
