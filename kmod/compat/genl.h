/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Differences in generic netlink, for process context. 5.2 moved the attribute policy from each
 * operation to the family.
 */
#ifndef PYROPROF_COMPAT_GENL_H
#define PYROPROF_COMPAT_GENL_H

#include <net/genetlink.h>

#include "compat/compat.h"

/* clang-format off */
#ifdef HAVE_GENL_FAMILY_POLICY
#define PP_GENL_OP(command, handler, rules) { .cmd = (command), .doit = (handler) }
#define PP_GENL_FAMILY_POLICY(rules) .policy = (rules)
#else
#define PP_GENL_OP(command, handler, rules) { .cmd = (command), .doit = (handler), .policy = (rules) }
#define PP_GENL_FAMILY_POLICY(rules)
#endif
/* clang-format on */

/* Added in 4.12. */
#ifndef NLM_F_CAPPED
#define NLM_F_CAPPED 0
#endif

#ifdef GENL_SET_ERR_MSG
#define pp_compat_extack(info) ((info)->extack)
#else
#define pp_compat_extack(info) NULL
#define GENL_SET_ERR_MSG(info, text) ((void)(info))
#endif

#endif
