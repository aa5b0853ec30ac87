/* SPDX-License-Identifier: Apache-2.0 */
/* Declares libmicrohttpd, and loads it when one of its functions is first called. Any thread. */
#pragma once

#include <microhttpd.h>

#include "base/library.h"

static inline struct library *libmicrohttpd(void)
{
	static struct library library = { .soname = MHD_SONAME };

	return &library;
}

#define MHD_FUNCTION(name) LIBRARY_FUNCTION(libmicrohttpd(), name)

#define MHD_add_connection(...) MHD_FUNCTION(MHD_add_connection)(__VA_ARGS__)
#define MHD_add_response_header(...) MHD_FUNCTION(MHD_add_response_header)(__VA_ARGS__)
#define MHD_basic_auth_get_username_password(...) \
	MHD_FUNCTION(MHD_basic_auth_get_username_password)(__VA_ARGS__)
#define MHD_create_response_from_buffer(...) \
	MHD_FUNCTION(MHD_create_response_from_buffer)(__VA_ARGS__)
#define MHD_destroy_response(...) MHD_FUNCTION(MHD_destroy_response)(__VA_ARGS__)
#define MHD_get_connection_info(...) MHD_FUNCTION(MHD_get_connection_info)(__VA_ARGS__)
#define MHD_get_daemon_info(...) MHD_FUNCTION(MHD_get_daemon_info)(__VA_ARGS__)
#define MHD_get_timeout(...) MHD_FUNCTION(MHD_get_timeout)(__VA_ARGS__)
#define MHD_lookup_connection_value(...) MHD_FUNCTION(MHD_lookup_connection_value)(__VA_ARGS__)
#define MHD_queue_response(...) MHD_FUNCTION(MHD_queue_response)(__VA_ARGS__)
#define MHD_resume_connection(...) MHD_FUNCTION(MHD_resume_connection)(__VA_ARGS__)
#define MHD_run(...) MHD_FUNCTION(MHD_run)(__VA_ARGS__)
#define MHD_set_connection_option(...) MHD_FUNCTION(MHD_set_connection_option)(__VA_ARGS__)
#define MHD_start_daemon(...) MHD_FUNCTION(MHD_start_daemon)(__VA_ARGS__)
#define MHD_stop_daemon(...) MHD_FUNCTION(MHD_stop_daemon)(__VA_ARGS__)
#define MHD_suspend_connection(...) MHD_FUNCTION(MHD_suspend_connection)(__VA_ARGS__)
