# SPDX-License-Identifier: Apache-2.0
# pyroprof's config. With nothing set, profiles go to /var/lib/pyroprof/archive.
# Check a change with `pyroprof daemon --check`, and apply it with `systemctl reload pyroprof`.
# A value may hold ${NAME} or ${NAME:-default}. docs/reference/config.md lists every key.

#frequency: 99
#interval: 15s

# The CPUs to sample, such as 0-3,8, or all. By default, isolated and nohz_full ones are left alone.
#cpus: all

# Past either of these, in millicores and bytes, the rate is lowered.
#cpu_budget: 20
#memory_budget: 64M

# Any of cpu, block, mutex, runqueue, wall, faults, heap, alloc, goroutine and exceptions.
# A rule must also choose the targets of a native heap, of alloc and of exceptions.
#profile_types: [cpu]

# Counters, tracepoints and functions to sample as well. `pyroprof record -e list` shows them.
#events:
#  - kprobe:vfs_fsync_range

# Go services that serve their own profiles.
#scrape_configs:
#  - url: http://localhost:6060
#    labels: {service_name: checkout}

# Servers to ask for the debug files of stripped programs. They learn which programs this host runs.
#debuginfod:
#  urls: [https://debuginfod.example.com]
#  max_size: 2G

#labels:
#  env: production

# Where unsent profiles wait, and the last hour stays for `pyroprof report --since 10m`.
#spool:
#  max_size: 512M
#  keep: 1h

# The pull endpoint and the metrics. With no host, it is on loopback.
#listen:
#  address: 4041

#sinks:
#  - type: pyroscope
#    url: https://pyroscope.example.com
#    bearer_token_file: /etc/pyroprof/token
#  - type: otlp
#    url: http://localhost:4317
#    protocol: grpc
#  - type: dir
#    path: /var/lib/pyroprof/archive
#    max_size: 1G
#    max_age: 7d
