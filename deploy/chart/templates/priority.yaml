{{- if and (include "capstan.ownPriorityClass" .) (not .Values.rbac.only) }}
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: {{ include "capstan.ownPriorityClass" . }}
  labels:
    {{- include "capstan.labels" . | nindent 4 }}
# The highest outside the system's classes.
value: 1000000000
description: Capstan has to find room on a full cluster, since nothing else adds any.
{{- end }}
