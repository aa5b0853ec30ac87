{{- /* SPDX-License-Identifier: Apache-2.0 */ -}}
{{- $resolved := include "pyroprof.resolved" . | fromJson -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "pyroprof.name" . }}
  namespace: {{ .Release.Namespace | quote }}
data:
  pyroprof.yaml: |
    {{- toYaml $resolved.config | nindent 4 }}
{{- with $resolved.inline }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "pyroprof.name" $ }}
  namespace: {{ $.Release.Namespace | quote }}
data:
  {{- range $key, $text := . }}
  {{ quote $key }}: {{ b64enc $text | quote }}
  {{- end }}
{{- end }}
