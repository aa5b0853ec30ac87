// SPDX-License-Identifier: GPL-2.0-only
/* 4.9 added the unwinder, and 4.12 its errors. exports: __unwind_start */
#include <asm/unwind.h>

typeof(unwind_error) *probe = unwind_error;
