/* SPDX-License-Identifier: Apache-2.0 */
/* Scrapes Go services' profiles for the daemon, unprivileged, in a process for each request. */
#pragma once

#include "model/scrape_protocol.h"

int scrape_main(void);
