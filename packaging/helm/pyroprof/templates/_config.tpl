{{- /*
SPDX-License-Identifier: Apache-2.0

"pyroprof.resolved" turns the values into a JSON object with these keys:
  config   the daemon's config, in which every secret is the path of a file
  inline   the secrets that the values hold, by their key in the chart's own Secret
  mounted  for each Secret that those paths lead to, a list of its keys
*/ -}}
{{- define "pyroprof.resolved" -}}
{{- $found := dict "inline" dict "mounted" dict "own" (include "pyroprof.name" .) -}}
{{- $_ := set $found "variables" (list "NODE_NAME" "POD_IP") -}}
{{- range .Values.env }}{{ $_ = set $found "variables" (append $found.variables .name) }}{{ end -}}
{{- $config := deepCopy .Values.config -}}
{{- $fixed := dict "containers" (dict "root" "/proc/1/root") -}}
{{- $_ = set $fixed "kubernetes" (dict "node_name" "${NODE_NAME}") -}}
{{- if .Values.sidecar.enabled }}{{ $_ = set $fixed.kubernetes "pods_dir" "/run/pods" }}{{ end -}}
{{- $_ = set $fixed "listen" (dict "address" "[${POD_IP}]:${METRICS_PORT}") -}}
{{- $config = merge $config $fixed -}}
{{- include "pyroprof.secretsToFiles" (list $found "config.listen" $config.listen) -}}
{{- if not (hasKey $config.listen "metrics_only") }}{{ $_ = set $config.listen "metrics_only" true }}{{ end -}}
{{- if not (or $config.listen.metrics_only $config.listen.bearer_token $config.listen.bearer_token_file) -}}
  {{- fail "config.listen would serve profiles to any pod (set its bearer_token_file, or metrics_only)" -}}
{{- end -}}
{{- $urls := dig "debuginfod" "urls" list $config -}}
{{- range kindIs "string" $urls | ternary (list $urls) $urls -}}
  {{- include "pyroprof.checkUrl" (list "config.debuginfod.urls" .) -}}
{{- end -}}
{{- range $config.scrape_configs -}}
  {{- include "pyroprof.checkUrl" (list "config.scrape_configs" (.url | default "")) -}}
{{- end -}}

{{- $sinks := list -}}
{{- range $name, $given := .Values.sinks -}}
  {{- if not (kindIs "invalid" $given) -}}
    {{- $sink := merge (deepCopy $given) (dict "name" $name "type" $name) -}}
    {{- include "pyroprof.checkSink" $sink -}}
    {{- include "pyroprof.secretsToFiles" (list $found (print "sinks." $name) $sink) -}}
    {{- $sinks = append $sinks $sink -}}
  {{- end -}}
{{- end -}}
{{- if $sinks }}{{ $_ = set $config "sinks" $sinks }}{{ end -}}
{{- set $found "config" $config | toJson -}}
{{- end -}}

{{- define "pyroprof.checkSink" -}}
{{- if not (has .type (list "pyroscope" "otlp" "dir")) -}}
  {{- fail (printf "sinks.%s has no type (set it to pyroscope, otlp or dir)" .name) -}}
{{- end -}}
{{- $needed := eq .type "dir" | ternary "path" "url" -}}
{{- if not (get . $needed) }}{{ fail (printf "sinks.%s has no %s" .name $needed) }}{{ end -}}
{{- range $key, $url := pick . "url" "proxy" -}}
  {{- include "pyroprof.checkUrl" (list (printf "sinks.%s.%s" $.name $key) $url) -}}
{{- end -}}
{{- end -}}

{{- /* Takes a key's name and its URL. A password or a parameter that is a variable shows nothing. */ -}}
{{- define "pyroprof.checkUrl" -}}
{{- $shown := regexReplaceAll `:\$\{\w+\}@|[\w.-]+=\$\{\w+\}(&|$)` (index . 1) "" -}}
{{- if regexMatch `@|\?.` $shown -}}
  {{- fail (printf "%s has credentials or a query, which the ConfigMap would show (%s)" (first .)
      "use username and password, or ${NAME} with a variable in env") -}}
{{- end -}}
{{- end -}}

{{- /* Takes what is found so far, the section's name, and the section, which it rewrites. */ -}}
{{- define "pyroprof.secretsToFiles" -}}
{{- $found := index . 0 }}{{ $where := index . 1 }}{{ $section := index . 2 -}}
{{- $headers := $section.header_files | default dict -}}

{{- /* A value that is only a variable stays in the config, for the daemon to expand. */ -}}
{{- $variable := `^\$\{\w+\}$` -}}
{{- range $key, $text := pick $section "password" "bearer_token" -}}
  {{- if not (regexMatch $variable $text) -}}
    {{- $_ := unset $section $key -}}
    {{- include "pyroprof.moveInline" (list $found $where $section (print $key "_file") $text) -}}
  {{- end -}}
{{- end -}}
{{- range $key, $text := $section.headers -}}
  {{- if not (regexMatch $variable $text) -}}
    {{- $_ := unset $section.headers $key -}}
    {{- include "pyroprof.moveInline" (list $found (print $where ".headers") $headers $key $text) -}}
  {{- end -}}
{{- end -}}
{{- if not $section.headers }}{{ $_ := unset $section "headers" }}{{ end -}}

{{- range $files := list $section $headers -}}
  {{- range $key, $value := $files -}}
    {{- if and (kindIs "map" $value) (not (has $key (list "labels" "headers" "header_files"))) -}}
      {{- $keys := append (get $found.mounted $value.secret | default list) $value.key -}}
      {{- $_ := set $found.mounted $value.secret ($keys | uniq | sortAlpha) -}}
      {{- $_ := set $files $key (printf "/run/secrets/pyroprof/%s/%s" $value.secret $value.key) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- if $headers }}{{ $_ := set $section "header_files" $headers }}{{ end -}}
{{- end -}}

{{- /* Puts a secret's text in the chart's own Secret, and a reference to it under $key in $files. */ -}}
{{- define "pyroprof.moveInline" -}}
{{- $found := index . 0 }}{{ $where := index . 1 }}{{ $files := index . 2 -}}
{{- $key := index . 3 }}{{ $text := index . 4 -}}
{{- if $text -}}
  {{- if get $files $key -}}
    {{- fail (printf "%s has %s both as text and as a file" $where (trimSuffix "_file" $key)) -}}
  {{- end -}}
  {{- $stored := print $where "." (trimSuffix "_file" $key) -}}
  {{- range $found.variables -}}
    {{- if contains (printf "${%s}" .) $text -}}
      {{- fail (printf "%s mixes text with ${%s} (put the whole value in the variable)" $stored .) -}}
    {{- end -}}
  {{- end -}}
  {{- $_ := set $found.inline $stored $text -}}
  {{- $_ = set $files $key (dict "secret" $found.own "key" $stored) -}}
{{- end -}}
{{- end -}}
