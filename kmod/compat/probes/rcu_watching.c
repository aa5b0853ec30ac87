// SPDX-License-Identifier: GPL-2.0-only
/* 3.13 let modules ask whether RCU may be used. exports: rcu_is_watching */
#include <linux/rcupdate.h>

typeof(rcu_is_watching) *probe = rcu_is_watching;
