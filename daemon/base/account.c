// SPDX-License-Identifier: Apache-2.0
#include "base/account.h"

#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/util.h"

bool account_find(const char *root, uid_t uid, struct account *account)
{
	char *path = xasprintf("%s/etc/passwd", root), texts[2 * PATH_MAX];
	FILE *file = fopen(path, "re");
	struct passwd entry, *found = NULL;

	while (file && !fgetpwent_r(file, &entry, texts, sizeof(texts), &found) &&
	       entry.pw_uid != uid)
		;
	if (found) {
		snprintf(account->name, sizeof(account->name), "%s", entry.pw_name);
		snprintf(account->home, sizeof(account->home), "%s", entry.pw_dir);
	}
	if (file)
		fclose(file);
	free(path);
	return found;
}
