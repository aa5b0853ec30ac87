{{- /* SPDX-License-Identifier: Apache-2.0 */ -}}
{{- if .Values.dashboard.enabled -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "pyroprof.name" . }}-dashboard
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ toJson .Values.dashboard.labels }}
data:
  pyroprof.json: {{ .Files.Get "monitoring/dashboard.json" | toJson }}
{{- end }}
