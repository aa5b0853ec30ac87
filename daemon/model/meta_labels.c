// SPDX-License-Identifier: Apache-2.0
#include "model/meta_labels.h"

#include <string.h>

#include "base/util.h"

char *meta_label_name(const char *prefix, const char *key)
{
	char *name = xasprintf("%s%s", prefix, key);

	for (char *at = name; *(at += strspn(at, LABEL_LETTERS));)
		*at = '_';
	return name;
}

char *meta_label_address(const char *ip, const char *port)
{
	return xasprintf(strchr(ip, ':') ? "[%s]:%s" : "%s:%s", ip, port);
}
