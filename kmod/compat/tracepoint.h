/* SPDX-License-Identifier: GPL-2.0-only */
/* Attaches probes to tracepoints by name, since few tracepoints are exported. Process context. */
#ifndef PYROPROF_COMPAT_TRACEPOINT_H
#define PYROPROF_COMPAT_TRACEPOINT_H

/* Returns -EOPNOTSUPP if there is no such tracepoint. After any failure, @probe is not running. */
int pp_compat_tracepoint_attach(const char *name, void *probe, void *data);

/* A detached probe may run until pp_compat_tracepoint_wait() returns, a grace period later. */
void pp_compat_tracepoint_detach(const char *name, void *probe, void *data);
void pp_compat_tracepoint_wait(void);

#endif
