// SPDX-License-Identifier: Apache-2.0
/*
 * Defines each function of libcurl's that we call. These are not macros, as libmicrohttpd's are,
 * because libcurl's own macros check the types of options.
 */
#include "sink/libcurl.h"

#define CURL_DISABLE_TYPECHECK
#include <curl/curl.h>
#include <pthread.h>
#include <stdarg.h>

#include "base/library.h"

#undef curl_easy_getinfo
#undef curl_easy_setopt
#undef curl_multi_setopt

static struct library libcurl = { .soname = CURL_SONAME };

static void initialize(void)
{
	LIBRARY_FUNCTION(&libcurl, curl_global_init)(CURL_GLOBAL_DEFAULT);
}

void libcurl_load(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, initialize);
}

#define REAL(name) (libcurl_load(), LIBRARY_FUNCTION(&libcurl, name))

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and lists of parameters. */
#define FORWARD(type, name, parameters, ...)    \
	type name parameters                    \
	{                                       \
		return REAL(name)(__VA_ARGS__); \
	}

/* The one further argument is a long, a pointer or a curl_off_t, which are all passed alike. */
#define FORWARD_OPTION(type, name, handle_type, option_type)    \
	type name(handle_type *handle, option_type option, ...) \
	{                                                       \
		va_list arguments;                              \
		void *value;                                    \
                                                                \
		va_start(arguments, option);                    \
		value = va_arg(arguments, void *);              \
		va_end(arguments);                              \
		return REAL(name)(handle, option, value);       \
	}
/* NOLINTEND(bugprone-macro-parentheses) */

/* clang-format off */
/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): they vary by version. */
FORWARD(void, curl_easy_cleanup, (CURL *curl), curl)
FORWARD(char *, curl_easy_escape, (CURL *curl, const char *text, int size), curl, text, size)
FORWARD_OPTION(CURLcode, curl_easy_getinfo, CURL, CURLINFO)
FORWARD(CURL *, curl_easy_init, (void))
FORWARD(CURLcode, curl_easy_perform, (CURL *curl), curl)
FORWARD_OPTION(CURLcode, curl_easy_setopt, CURL, CURLoption)
FORWARD(const char *, curl_easy_strerror, (CURLcode code), code)
FORWARD(char *, curl_easy_unescape, (CURL *curl, const char *text, int size, int *plain_size),
	curl, text, size, plain_size)
FORWARD(void, curl_free, (void *memory), memory)
FORWARD(time_t, curl_getdate, (const char *text, const time_t *unused), text, unused)
FORWARD(CURLMcode, curl_multi_add_handle, (CURLM *multi, CURL *curl), multi, curl)
FORWARD(CURLMcode, curl_multi_cleanup, (CURLM *multi), multi)
FORWARD(CURLMsg *, curl_multi_info_read, (CURLM *multi, int *left), multi, left)
FORWARD(CURLM *, curl_multi_init, (void))
FORWARD(CURLMcode, curl_multi_perform, (CURLM *multi, int *running), multi, running)
FORWARD(CURLMcode, curl_multi_remove_handle, (CURLM *multi, CURL *curl), multi, curl)
FORWARD_OPTION(CURLMcode, curl_multi_setopt, CURLM, CURLMoption)
FORWARD(CURLMcode, curl_multi_wait,
	(CURLM *multi, struct curl_waitfd fds[], unsigned int count, int timeout_ms, int *ready),
	multi, fds, count, timeout_ms, ready)
FORWARD(struct curl_slist *, curl_slist_append, (struct curl_slist *list, const char *text),
	list, text)
FORWARD(void, curl_slist_free_all, (struct curl_slist *list), list)
FORWARD(curl_version_info_data *, curl_version_info, (CURLversion age), age)
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
/* clang-format on */
