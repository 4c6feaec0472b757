{{- /*
A StatefulSet does not replace a pod on a dead node, and its volume may be tied to that node's zone.
This Deployment has neither limit. A dry run takes no Lease, so nothing could stand in for it.
*/}}
{{- if include "capstan.standbys" . }}
{{- $selector := merge (dict "app.kubernetes.io/component" "standby") (include "capstan.selector" . | fromYaml) }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "capstan.name" . }}-standby
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "capstan.labels" . | nindent 4 }}
spec:
  replicas: {{ include "capstan.standbys" . }}
  selector:
    matchLabels:
      {{- toYaml $selector | nindent 6 }}
  template:
    {{- include "capstan.controller" (dict "root" . "standby" true "selector" $selector "claim" "") | trim | nindent 4 }}
{{- end }}
