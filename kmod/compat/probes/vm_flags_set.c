// SPDX-License-Identifier: GPL-2.0-only
/* 6.3 made vm_flags read-only and added setters. */
#include <linux/mm.h>

typeof(vm_flags_set) *probe = vm_flags_set;
