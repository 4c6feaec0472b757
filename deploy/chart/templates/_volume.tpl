{{/*
The access mode of the log's claim, or nothing if the log needs no claim.

A StatefulSet's claim template cannot change, and an upgrade must find its log. So what exists
decides. `helm template`, and so Argo CD, cannot look: there the claim stays as the first release
made it, and the standby does the work if it is never bound.

`helm upgrade --reuse-values` brings the values of the old chart alone, hence the defaults here.
*/}}
{{- define "capstan.claimMode" -}}
{{- $volume := .Values.volume }}
{{- $type := $volume.type | default "auto" }}
{{- if and (not .Values.postgresql.secret) (ne $type "emptyDir") }}
{{- $name := include "capstan.name" . }}
{{- $set := lookup "apps/v1" "StatefulSet" .Release.Namespace $name }}
{{- $template := dig "spec" "volumeClaimTemplates" list $set | first }}
{{- $claim := $template | default (lookup "v1" "PersistentVolumeClaim" .Release.Namespace (printf "log-%s-0" $name)) }}
{{- /* Even an empty list has fields, so nothing at all means that there is no cluster to ask. */}}
{{- $canLook := lookup "apps/v1" "StatefulSet" .Release.Namespace "" }}
{{- $wanted := or (eq $type "claim") (kindIs "string" $volume.storageClassName) }}
{{- if and $claim (or $template $wanted (not $set)) }}
{{- $volume.accessMode | default (first $claim.spec.accessModes) }}
{{- else if not $canLook }}
{{- /* Before 1.32, the kubelet applies no fsGroup to a ReadWriteOncePod volume. */}}
{{- $volume.accessMode | default (semverCompare "<1.32-0" .Capabilities.KubeVersion.Version | ternary "ReadWriteOnce" "ReadWriteOncePod") }}
{{- else if or $wanted (and (not $set) (or $volume.accessMode (include "capstan.defaultClass" .))) }}
{{- $volume.accessMode | default "ReadWriteOnce" }}
{{- end }}
{{- end }}
{{- end }}

{{- define "capstan.defaultClass" -}}
{{- range (lookup "storage.k8s.io/v1" "StorageClass" "" "").items }}
{{- $marks := .metadata.annotations | default dict }}
{{- if has "true" (values (pick $marks "storageclass.kubernetes.io/is-default-class" "storageclass.beta.kubernetes.io/is-default-class")) }}
{{- .metadata.name }}
{{- end }}
{{- end }}
{{- end }}
