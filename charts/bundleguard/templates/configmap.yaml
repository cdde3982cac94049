{{- /*
A config that the guard refuses would crash the next pod, long after Helm has reported success. The schema checks the
config's shape. What takes arithmetic or a long pattern is checked here, where the error can say what to write.
*/ -}}

{{- /* Each check takes a key's name and its value. */ -}}
{{- define "bundleguard.checkBytes" }}
{{- $key := first . }}
{{- $text := last . | toJson | trimAll "\"" }}
{{- $number := regexFind `^\+?([0-9]{1,20}(\.[0-9]{0,20})?|\.[0-9]{1,20})([eE][+-]?[0-9]{1,2})?` $text }}
{{- $unit := trimPrefix $number $text }}
{{- $units := dict "" 1 "k" 1e3 "M" 1e6 "G" 1e9 "T" 1e12 "Ki" 1024 "Mi" 1048576 "Gi" 1073741824 "Ti" 1099511627776 }}
{{- $bare := regexMatch `^[+0-9.]+$` $text }}
{{- if and $number (not (hasKey $units $unit)) (regexMatch `(?i)^ ?[kmg]i?b?$` $unit) }}
{{- $letter := trim $unit | trunc 1 | upper }}
{{- fail (printf "%s: %q is not a quantity of bytes; write %s%s or %s%si" $key $text $number (replace "K" "k" $letter) $number $letter) }}
{{- else if or (not $number) (not (hasKey $units $unit)) (and $unit (regexMatch `[eE]` $number)) }}
{{- fail (printf "%s: %q is not a quantity such as 768Ki or 1.25Mi" $key $text) }}
{{- end }}
{{- $bytes := mulf (float64 $number) (get $units $unit) }}
{{- if or (lt $bytes 1.0) (gt $bytes 4294967296.0) }}
{{- fail (printf "%s: %q is not between 1 byte and 4Gi" $key $text) }}
{{- else if and $bare (ne $bytes (floor $bytes)) }}
{{- fail (printf "%s: %q is a fraction of bytes; add a unit, such as Mi" $key $text) }}
{{- else if and $bare (lt $bytes 4096.0) (regexMatch `[lL]imit$` $key) }}
{{- fail (printf "%s: %q is in bytes, which would refuse everything; add a unit, such as Ki or Mi" $key $text) }}
{{- end }}
{{- end }}

{{- define "bundleguard.checkPeriod" }}
{{- $text := last . }}
{{- $seconds := 0.0 }}
{{- $units := dict "ns" 1e-9 "us" 1e-6 "ms" 1e-3 "s" 1 "m" 60 "h" 3600 "d" 86400 "w" 604800 }}
{{- if regexMatch `^([0-9]+(\.[0-9]+)?([num]?s|m|h))+$|^([0-9]+w)?([0-9]+d)?([0-9]+h)?([0-9]+m)?([0-9]+s)?([0-9]+ms)?$` $text }}
{{- range regexFindAll `[0-9.]+[a-z]+` $text -1 }}
{{- $unit := regexFind `[a-z]+` . }}
{{- $seconds = addf $seconds (mulf (float64 (trimSuffix $unit .)) (get $units $unit)) }}
{{- end }}
{{- end }}
{{- if or (lt $seconds 1e-6) (gt $seconds 604800.0) }}
{{- fail (printf "%s: %q is not a duration of up to a week, such as 30s, 1m or 1d" (first .) $text) }}
{{- end }}
{{- end }}

{{- define "bundleguard.checkSelector" }}
{{- $name := `[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?` }}
{{- $label := `[a-z0-9]([-a-z0-9]*[a-z0-9])?` }}
{{- $key := printf `(%s(\.%s)*/)?%s` $label $label $name }}
{{- $test := printf ` *(==?|!=) *(%s)?| *[<>] *[0-9]{1,18}| +(not)?in *\( *(%s( *, *%s)*)? *,? *\)` $name $name $name }}
{{- $requirement := printf ` *(! *%s|%s(%s)?) *` $key $key $test }}
{{- if or (not (regexMatch (printf `^%s(,%s)*$` $requirement $requirement) (last .))) (regexMatch `[-a-z0-9.]{254}` (last .)) }}
{{- fail (printf "%s: %q is not a label selector such as team=shop,tier!=test" (first .) (last .)) }}
{{- end }}
{{- end }}

{{- define "bundleguard.checkDate" }}
{{- $time := `T([01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9](\.[0-9]+)?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])` }}
{{- if or (not (regexMatch (printf `^[0-9-]{10}(%s)?$` $time) (last .))) (toDate "2006-01-02" (trunc 10 (last .))).IsZero }}
{{- fail (printf "%s: %q is not a date such as 2030-01-31, or a time such as 2030-01-31T18:00:00Z" (first .) (last .)) }}
{{- end }}
{{- end }}

{{- /* Walks a value, and checks each key in it by its name. */ -}}
{{- define "bundleguard.checkConfig" }}
{{- $key := first . }}
{{- $value := last . }}
{{- if kindIs "map" $value }}
{{- range $name, $below := $value }}
{{- include "bundleguard.checkConfig" (list (printf "%s.%s" $key $name | trimPrefix ".") $below) }}
{{- end }}
{{- else if kindIs "slice" $value }}
{{- range $value }}
{{- include "bundleguard.checkConfig" (list (print $key "[]") .) }}
{{- end }}
{{- else if kindIs "invalid" $value }}
{{- else if regexMatch `\.(limit|etcdLimit|warn|bytes|bytesPerSecond)$` $key }}
{{- include "bundleguard.checkBytes" . }}
{{- else if and (hasSuffix ".refresh" $key) (has (toString $value) (list "0" "0s")) }}
{{- else if regexMatch `\.(sampleEvery|maxDelay|refresh)$` $key }}
{{- include "bundleguard.checkPeriod" (list $key (toString $value)) }}
{{- else if regexMatch `\.(selector|selectors\[\])$` $key }}
{{- include "bundleguard.checkSelector" . }}
{{- else if hasSuffix ".until" $key }}
{{- include "bundleguard.checkDate" . }}
{{- end }}
{{- end }}

{{- /* Takes a list of faults from files/kinds.json, a key, what to call its value, and the text to try them on. */ -}}
{{- define "bundleguard.checkFaults" }}
{{- range first . }}
{{- if and (regexMatch .if (last $)) (not (and .unless (regexMatch (.unless | default "") (last $)))) }}
{{- fail (printf "%s: %q: %s" (index $ 1) (index $ 2) .reason) }}
{{- end }}
{{- end }}
{{- end }}

{{- $table := .Files.Get "files/kinds.json" | fromJson }}
{{- $seen := dict }}
{{- range $i, $entry := .Values.kinds }}
{{- $key := printf "kinds[%d]" $i }}
{{- $group := $entry.group | default "" }}
{{- $kind := $entry.kind | default "" }}
{{- include "bundleguard.checkFaults" (list $table.kindFaults (print $key ".kind") $kind (printf "%s %s %s" $group $kind ($entry.resource | default ""))) }}
{{- range $name := list $kind $entry.resource }}
{{- if hasKey $seen (print $group "/" $name) }}
{{- fail (printf "%s.kind: %q: it is declared twice; merge the two entries" $key $kind) }}
{{- end }}
{{- $_ := set $seen (print $group "/" $name) true }}
{{- end }}
{{- range $list := list "noise" "unordered" }}
{{- range get $entry $list | default list }}
{{- include "bundleguard.checkFaults" (list $table.pathFaults (print $key "." $list) . .) }}
{{- end }}
{{- end }}
{{- if not (or $entry.noise $entry.unordered $entry.size $entry.creates) }}
{{- fail (printf "%s.kind: %q: an entry needs noise, unordered, size or creates" $key $kind) }}
{{- end }}
{{- end }}

{{- /* Keys that are not in use are left out, so that the pods of the release before can read the config during an upgrade. */}}
{{- $config := pick .Values "noop" "size" "budget" "totalBudget" "noise" "exempt" "namespaces" | deepCopy }}
{{- $_ := set $config "mode" (include "bundleguard.mode" .) }}
{{- if eq (($config.noop).commits | toString) "pass" }}
{{- $_ := unset $config.noop "commits" }}
{{- end }}
{{- with .Values.kinds }}
{{- $_ := set $config "kinds" . }}
{{- end }}
{{- with include "bundleguard.etcdQuota" . }}
{{- if and (ne . "none") (or (lt (int64 .) 1048576) (gt (int64 .) 1099511627776)) }}
{{- fail (printf "etcd.quota: %s bytes is not between 1Mi and 1Ti" .) }}
{{- end }}
{{- $_ := set $config "etcd" (dict "quota" .) }}
{{- end }}
{{- include "bundleguard.checkConfig" (list "" $config) -}}
apiVersion: v1
kind: ConfigMap
{{ include "bundleguard.metadata" (list . "bundleguard") }}
data:
  config.yaml: |
    {{- toYaml $config | nindent 4 }}
