// SPDX-License-Identifier: Apache-2.0
/* The expected names are those of the source that rustc made each symbol from. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#include "sandbox/dwarf/lines.h"

#include <cmocka.h>

static void check(const char *symbol, const char *expected)
{
	char *plain = demangle(symbol);

	assert_string_equal(plain ?: "(not mangled)", expected);
	free(plain);
}

static void rusts_legacy_escapes_are_decoded(void **state)
{
	(void)state;
	check("_ZN1u20gr$uf6$$udf$e_$u3c0$17h529ddd2e207615bdE", "u::größe_π");
	check("_ZN4core5slice29_$LT$impl$u20$$u5b$T$u5d$$GT$7reverse17ha305b543add56dddE",
	      "core::slice::<impl [T]>::reverse");
	check("_ZN135_$LT$$LP$fn$LP$u8$RP$$u20$.$GT$$u20$$BP$const$u20$u8$C$$u5b$u8$u3b$$u20$3$u5d$"
	      "$C$$RF$dyn$u20$core..marker..Send$RP$$u20$as$u20$u..A$GT$1f17h0ce0b7156d1ac38fE",
	      "<(fn(u8) -> *const u8,[u8; 3],&dyn core::marker::Send) as u::A>::f");
}

static void any_hash_and_any_suffix_are_left_out(void **state)
{
	(void)state;
	check("_ZN3std2rt10lang_start28_$u7b$$u7b$closure$u7d$$u7d$17h7135d70f4c51e653E.llvm.1280539",
	      "std::rt::lang_start::{{closure}}");
	check("_ZN4core3ptr23drop_in_place$LT$u8$GT$17h0101010123232323E.llvm.9D1CABE.12",
	      "core::ptr::drop_in_place<u8>");
	check("_RINvCsayYDP3hoOQQ_1uu13gre__wna1l71shEB2_.llvm.9D1CABE", "u::größe_π::<u8>");
}

static void other_names_are_not_taken_for_rusts(void **state)
{
	(void)state;
	check("_ZN4shop4CartIdE5totalEd", "shop::Cart<double>::total");
	check("_ZN4shop17h0123456789abcdefEd", "shop::h0123456789abcdef");
	check("_ZN99short", "(not mangled)");
	check("_Release", "(not mangled)");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(rusts_legacy_escapes_are_decoded),
		cmocka_unit_test(any_hash_and_any_suffix_are_left_out),
		cmocka_unit_test(other_names_are_not_taken_for_rusts),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
