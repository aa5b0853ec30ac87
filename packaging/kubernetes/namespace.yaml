# SPDX-License-Identifier: Apache-2.0
# `make manifest` generates pyroprof.yaml from namespace.yaml and the Helm chart. In your copy, set
# the images, the cluster's name and the sink. docs/reference/kubernetes.md has the rest.
apiVersion: v1
kind: Namespace
metadata:
  name: pyroprof
  labels:
    pod-security.kubernetes.io/enforce: privileged
