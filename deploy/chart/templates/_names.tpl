{{/* Short enough for the suffixes that a StatefulSet and a Job add to their pods' labels. */}}
{{- define "capstan.name" -}}
{{- $name := contains "capstan" .Release.Name | ternary .Release.Name (print .Release.Name "-capstan") -}}
{{- if gt (len $name) 52 -}}
{{- $name = printf "%s-%s" (trunc 43 $name) (sha256sum $name | trunc 8) -}}
{{- end -}}
{{- $name -}}
{{- end }}

{{- define "capstan.serviceAccount" -}}
{{ .Values.serviceAccount.name | default (include "capstan.name" .) }}
{{- end }}

{{- define "capstan.instance" -}}
app.kubernetes.io/name: capstan
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "capstan.selector" -}}
{{ include "capstan.instance" . }}
app.kubernetes.io/component: controller
{{- end }}

{{- define "capstan.labels" -}}
{{ include "capstan.instance" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}

{{/* GKE refuses the system's classes outside kube-system. A namespace has no dot, so none clash. */}}
{{- define "capstan.ownPriorityClass" -}}
{{- if and (eq (toString .Values.priorityClassName) "auto") (ne .Release.Namespace "kube-system") -}}
capstan.{{ .Release.Namespace }}.{{ include "capstan.name" . }}
{{- end -}}
{{- end }}

{{/* How many, or nothing. With `helm upgrade --reuse-values` the value can be missing. */}}
{{- define "capstan.standbys" -}}
{{- if and (int .Values.replicas) (not .Values.dryRun) (not .Values.rbac.only) -}}
{{- with hasKey .Values "standbys" | ternary .Values.standbys 1 }}{{ . }}{{ end -}}
{{- end -}}
{{- end }}

{{/* The sides that are reached with the ServiceAccount of this cluster, separated by spaces. */}}
{{- define "capstan.localSides" -}}
{{- if .Values.rbac.only -}}
{{ .Values.rbac.only | replace "both" "workload management" }}
{{- else if .Values.fleet.enabled -}}
management
{{- else -}}
{{ if hasPrefix "incluster-" .Values.layout }}workload {{ end }}
{{- if hasSuffix "-incluster" .Values.layout }}management{{ end }}
{{- end -}}
{{- end }}

{{/* The sides that have a kubeconfig of their own, separated by spaces. */}}
{{- define "capstan.remoteSides" -}}
{{ if not (hasPrefix "incluster-" .Values.layout) }}workload {{ end }}
{{- if has .Values.layout (list "incluster-kubeconfig" "kubeconfig-kubeconfig") }}management{{ end }}
{{- end }}
