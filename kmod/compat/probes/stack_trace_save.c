// SPDX-License-Identifier: GPL-2.0-only
/* 5.2 replaced save_stack_trace(). exports: stack_trace_save */
#include <linux/types.h>
