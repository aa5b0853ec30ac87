// SPDX-License-Identifier: Apache-2.0
#include "viewer/labels.h"

#include "base/log.h"

#define LABELS_MAX 64

bool labels_filter(struct filter *filter, const char *lines)
{
	char *text = xasprintf("%s", lines), *rest = text;
	bool are_plain = true;
	struct error ignored;

	for (char *label; are_plain && (label = strsep(&rest, "\n")) && *label;)
		are_plain = label[strcspn(label, "=!~")] == '=' &&
			    filter->labels.len < LABELS_MAX &&
			    !filter_add_label(filter, label, &ignored);
	if (!are_plain) {
		filter_free(filter);
		*filter = (struct filter){ 0 };
	}
	free(text);
	return are_plain;
}
