{{- /* SPDX-License-Identifier: Apache-2.0 */ -}}
{{- if .Values.alerts.enabled -}}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "pyroprof.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ toJson .Values.alerts.labels }}
spec:
  {{- .Files.Get "monitoring/alerts.yaml" | fromYaml | toYaml | nindent 2 }}
{{- end }}
