SPDX-License-Identifier: Apache-2.0
help2man adds these sections to each page. It ignores what comes before the first.

[files]
.TP
.I /etc/pyroprof/pyroprof.yaml
The config.
.TP
.I /var/lib/pyroprof
The spool and, with no sink configured, the archive. The daemon's files from debuginfod are there too.
.TP
.I ~/.cache/pyroprof/debuginfod
The debug files that record and symbolize have fetched.
.TP
.I ~/.cache/pyroprof/*.summary
The totals that a timeline has read from the daemon's files. They are safe to delete.
.TP
.I /dev/pyroprof
The kernel module's device.

[see also]
.BR pyroprof (1),
.BR pyroprof-daemon (1),
.BR pyroprof-doctor (1),
.BR pyroprof-record (1),
.BR pyroprof-report (1),
.BR pyroprof-status (1),
.BR pyroprof-symbolize (1),
.BR pyroprof-top (1),
.BR pyroprof-upload (1),
.BR pyroprof-view (1),
.BR pyroprof-sidecar (1),
and the manual in
.IR share/doc/pyroprof .
