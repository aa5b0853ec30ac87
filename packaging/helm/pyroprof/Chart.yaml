# SPDX-License-Identifier: Apache-2.0
apiVersion: v2
name: pyroprof
description: A continuous profiler for Linux that needs no eBPF
type: application
version: 0.2.0
appVersion: 0.2.0
keywords: [profiling, pprof, pyroscope, opentelemetry]
