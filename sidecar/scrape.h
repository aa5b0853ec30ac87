/* SPDX-License-Identifier: Apache-2.0 */
/* Fetches Go services' profiles for the daemon, with no privileges and a process for each. */
#pragma once

#include "model/scrape_protocol.h"

int scrape_main(void);
