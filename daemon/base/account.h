/* SPDX-License-Identifier: Apache-2.0 */
/* Looks up users in /etc/passwd only, since NSS could block on a directory service. Any thread. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <sys/types.h>

struct account {
	char name[LOGIN_NAME_MAX], home[PATH_MAX];
};

bool account_find(const char *root, uid_t uid, struct account *account);
