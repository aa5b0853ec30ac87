{{- /* SPDX-License-Identifier: Apache-2.0 */ -}}
{{- if .Values.priorityClass.create -}}
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: {{ include "pyroprof.priorityClass" . | quote }}
value: {{ int .Values.priorityClass.value }}
description: Lets pyroprof's DaemonSet make room on a full node.
{{- end }}
