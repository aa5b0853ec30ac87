/* SPDX-License-Identifier: Apache-2.0 */
/* What PHP's walker and the daemon share. For the sandbox and for any thread. */
#pragma once

/* A function's first byte, which is its TAG_KIND. */
enum php_kind {
	PHP_BUILT_IN = 1,
	PHP_USER = 2,
	PHP_EVAL = 4,
};
