/* SPDX-License-Identifier: Apache-2.0 */
/* What Perl's walker and the daemon share. For the sandbox and for any thread. */
#pragma once

/* The values of TAG_KIND. */
enum perl_kind {
	PERL_SUB = 1,
	PERL_EVAL, /* the code of a string, or of a file that "require" or "do" runs */
	PERL_MAIN,
};
