// SPDX-License-Identifier: Apache-2.0
/* Replaces the rest of this folder in a build with PULL=0. */
#include "viewer/server.h"

int viewer_check(const char *address, struct error *error)
{
	(void)address;
	return fail(error, "view is not built in (%s)",
		    "build with PULL=1, or write a page with: pyroprof report -o FILE.html");
}

struct viewer *viewer_open(const struct viewer_options *options, struct error *error)
{
	viewer_check(options->address, error);
	return NULL;
}

int viewer_serve(struct viewer *viewer, struct error *error)
{
	(void)viewer;
	return viewer_check("", error);
}

void viewer_close(struct viewer *viewer)
{
	(void)viewer;
}

const char *viewer_url(const struct viewer *viewer)
{
	(void)viewer;
	return "";
}
