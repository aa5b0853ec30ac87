/* SPDX-License-Identifier: Apache-2.0 */
/* Every test of libcurl's version. RHEL 7 has 7.29. */
#pragma once

#include <curl/curl.h>
#include <stdbool.h>

#if LIBCURL_VERSION_NUM < 0x073100
#define CURL_HAS_HTTP2 0
#define CURL_HTTP_VERSION_2TLS 0
#define CURL_HTTP_VERSION_2_PRIOR_KNOWLEDGE 0
#else
#define CURL_HAS_HTTP2 (curl_version_info(CURLVERSION_NOW)->features & CURL_VERSION_HTTP2)
#endif

/* Before 7.62, a certificate that no known authority has signed has a code of its own. */
#if LIBCURL_VERSION_NUM < 0x073e00
#define CURL_IS_UNKNOWN_AUTHORITY(code) ((code) == CURLE_SSL_CACERT)
#else
#define CURL_IS_UNKNOWN_AUTHORITY(code) false
#endif

/* Before 7.42.1, libcurl repeats a request's headers, unencrypted, when it asks for a tunnel. */
#define CURL_SHOWS_HEADERS_TO_PROXY (curl_version_info(CURLVERSION_NOW)->version_num < 0x072a01)

/* Before 8.0, libcurl fails the second request on a cleartext HTTP/2 connection. */
#define CURL_REUSES_CLEARTEXT_HTTP2 (curl_version_info(CURLVERSION_NOW)->version_num >= 0x080000)
