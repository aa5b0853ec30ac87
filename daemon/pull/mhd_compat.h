/* SPDX-License-Identifier: Apache-2.0 */
/* Every test of libmicrohttpd's version. RHEL 7 has one that needs both of these. */
#pragma once

#include "pull/libmicrohttpd.h"

#if MHD_VERSION < 0x00097002
typedef int mhd_result;
#else
typedef enum MHD_Result mhd_result;
#endif

#if MHD_VERSION < 0x00095300
#define MHD_USE_EPOLL MHD_USE_EPOLL_LINUX_ONLY
#define MHD_ALLOW_SUSPEND_RESUME MHD_USE_SUSPEND_RESUME
#define MHD_USE_TLS MHD_USE_SSL
#endif
